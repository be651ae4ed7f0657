package admin

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/base/localuser"
)

func serverOn(listen string) *Server {
	nobodyElse := func() localuser.List { return localuser.List{} }
	return New(Options{Listen: netip.MustParseAddrPort(listen), Allowed: nobodyElse}, slog.New(slog.DiscardHandler))
}

func requestOf(who caller, method, target string, body io.Reader) *http.Request {
	ctx := context.WithValue(context.Background(), callerKey{}, func() caller { return who })
	r := httptest.NewRequestWithContext(ctx, method, target, body)
	r.RemoteAddr = "127.0.0.1:50000"
	return r
}

// A new route must not be open to every user by oversight.
func TestWhatOtherUsersMayDo(t *testing.T) {
	for _, who := range []caller{{id: localuser.Self() + 1}, newCaller(0, errors.New("it has closed")), newCaller(0, localuser.ErrRelayed)} {
		for _, hasCredentials := range []bool{false, true} {
			server := serverOn("127.0.0.1:8055")
			server.opts.HasCredentials = hasCredentials
			for _, rt := range server.routes() {
				method, path, _ := strings.Cut(rt.pattern, " ")
				usesSession := regexp.MustCompile(`^/(fleet|v1/(locks|counters|ids|config)/)`).MatchString(path)
				want := method == http.MethodGet && path != "/v1/tail" || path == "/v1/heartbeat"
				if usesSession {
					want = !hasCredentials
				}
				if err := server.checkUser(rt.access, requestOf(who, method, "/", nil)); (err == nil) != want {
					t.Errorf("%s by %+v, with credentials %v: %v", rt.pattern, who, hasCredentials, err)
				}
			}
		}
	}
}

func TestGuards(t *testing.T) {
	const here, afar = "127.0.0.1:50000", "192.0.2.7:50000"
	// Who gets through: nobody, readers on a wide listener, all readers, or everyone.
	type reach int
	const (
		nothing reach = iota
		wideReads
		reads
		everything
	)
	for _, c := range []struct {
		name, caller, host, header string
		reach                      reach
	}{
		{"curl", here, "127.0.0.1:8055", "", everything},
		{"localhost", here, "LocalHost:8055", "", everything},
		{"no port", here, "localhost", "", everything},
		{"IPv6", "[::1]:50000", "[::1]:8055", "", everything},
		{"IPv4 on an IPv6 socket", "[::ffff:127.0.0.1]:50000", "127.0.0.1:8055", "", everything},
		{"the address bar", here, "127.0.0.1:8055", "Sec-Fetch-Site: none", everything},
		{"our own page", here, "127.0.0.1:8055", "Origin: http://127.0.0.1:8055", everything},

		{"a name pointed at loopback", here, "rebound.test:8055", "", wideReads},
		{"a name that begins like localhost", here, "localhost.rebound.test", "", wideReads},
		{"a name that begins like an address", here, "127.0.0.1.rebound.test", "", wideReads},
		{"no host", here, "", "", wideReads},

		{"another host", afar, "192.0.2.1:8055", "", reads},
		{"another host that claims to be local", afar, "localhost", "X-Forwarded-For: 127.0.0.1", reads},
		{"a proxy with Via", here, "127.0.0.1:8055", "Via: 1.1 zksidecar", reads},
		{"a proxy with X-Forwarded-For", here, "127.0.0.1:8055", "X-Forwarded-For: 192.0.2.7", reads},
		{"a proxy with Forwarded", here, "127.0.0.1:8055", "Forwarded: for=192.0.2.7", reads},
		{"another site", here, "127.0.0.1:8055", "Sec-Fetch-Site: cross-site", reads},
		{"another port of this site", here, "127.0.0.1:8055", "Sec-Fetch-Site: same-site", reads},
		{"an older browser", here, "127.0.0.1:8055", "Origin: http://127.0.0.1:3000", reads},
		{"a sandboxed frame", here, "127.0.0.1:8055", "Origin: null", reads},
	} {
		for listen, leastToRead := range map[string]reach{"127.0.0.1:8055": reads, "0.0.0.0:8055": wideReads} {
			server := serverOn(listen)
			for _, rt := range server.routes() {
				method, _, _ := strings.Cut(rt.pattern, " ")
				r := requestOf(caller{}, method, "/", nil)
				r.RemoteAddr, r.Host = c.caller, c.host
				if name, value, ok := strings.Cut(c.header, ": "); ok {
					r.Header.Set(name, value)
				}
				reached, w := false, httptest.NewRecorder()
				rt.handle = func(http.ResponseWriter, *http.Request) error { reached = true; return nil }
				server.guard(rt).ServeHTTP(w, r)

				want := c.reach == everything || (rt.access == anyone && c.reach >= leastToRead)
				if reached != want || (w.Code == http.StatusForbidden) == want {
					t.Errorf("%s, %s on %s: reached is %v, with status %d", c.name, rt.pattern, listen, reached, w.Code)
				}
			}
		}
	}
}

// A new route must not be open by oversight.
func TestOnlyReportsAreOpenToOtherHosts(t *testing.T) {
	handler := serverOn("0.0.0.0:8055").Handler()
	for _, rt := range serverOn("0.0.0.0:8055").routes() {
		method, path, _ := strings.Cut(rt.pattern, " ")
		report := !strings.HasPrefix(path, "/v1/") || path == "/v1/status" || path == "/v1/top" || path == "/v1/prometheus" || strings.HasPrefix(path, "/v1/services")
		if method == http.MethodGet && report && path != "/fleet" {
			continue
		}
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(method, "http://192.0.2.1:8055"+strings.ReplaceAll(path, "{name}", "x"), nil))
		if w.Code != http.StatusForbidden || !strings.Contains(w.Body.String(), "loopback") {
			t.Errorf("%s answers another host with %d %s", rt.pattern, w.Code, w.Body)
		}
	}
}

func TestALinkOnAnotherSiteOpensOnlyPages(t *testing.T) {
	server := serverOn("127.0.0.1:8055")
	for _, destination := range []string{"document", "iframe", "object"} {
		for _, rt := range server.routes() {
			method, path, _ := strings.Cut(rt.pattern, " ")
			r := requestOf(caller{id: localuser.Self()}, method, "http://127.0.0.1:8055/", nil)
			r.Header = http.Header{"Sec-Fetch-Site": {"cross-site"}, "Sec-Fetch-Mode": {"navigate"}, "Sec-Fetch-Dest": {destination}}
			if err, want := server.admit(rt, r), rt.access == anyone || path == "/fleet" && destination == "document"; (err == nil) != want {
				t.Errorf("%s as %s: %v", rt.pattern, destination, err)
			}
		}
	}
	r, w := requestOf(caller{}, http.MethodGet, "http://wiki.test/fleet", nil), httptest.NewRecorder()
	r.Header.Set("Accept", "text/html,application/xhtml+xml,*/*;q=0.8")
	server.Handler().ServeHTTP(w, r)
	if got := w.Body.String(); w.Code != http.StatusForbidden || got != "zksidecar: the Host header must be an IP address or localhost\n" {
		t.Errorf("a browser is refused with %d %s", w.Code, got)
	}
}
