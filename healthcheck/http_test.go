package healthcheck

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"
)

// options takes headers, which have a colon, and statuses.
func options(t *testing.T, settings ...string) Options {
	opts := Options{Timeout: 20 * time.Second}
	for _, text := range settings {
		if header, err := ParseHeader(text); err == nil {
			opts.Headers = append(opts.Headers, header)
		} else if status, err := ParseStatus(text); err == nil {
			opts.Statuses = append(opts.Statuses, status)
		} else {
			t.Fatalf("%q is neither a header nor a status", text)
		}
	}
	return opts
}

func wantFailure(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2")) {
		t.Errorf("got %v, want failure %q", err, want)
	}
}

func TestDefaultCheckAsksForAPathAndPassesAnEndlessReply(t *testing.T) {
	requests := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests <- fmt.Sprintln(r.Method, r.RequestURI, r.Host, r.UserAgent(), r.Header["X-A"])
		w.WriteHeader(http.StatusInternalServerError)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	_, err := probeWith(t, "", at(server.Listener, "http"), options(t, "host: shop.test", "User-Agent:mine", "X-A: 1", "x-a: 2,3"))
	wantFailure(t, err, "")
	if len(requests) == 0 || <-requests != "OPTIONS / shop.test mine [1 2,3]\n" {
		t.Error("the handler did not get the request with its headers")
	}
}

func TestFailedCheckNamesTheAddressAndTheFlag(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.URL.Path[1:])
		if to := r.URL.Query().Get("to"); to != "" {
			w.Header().Set("Location", to)
		}
		w.WriteHeader(code)
		_, _ = io.WriteString(w, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")+strings.Repeat(" long", 500))
	}))
	defer server.Close()
	for _, c := range []struct {
		check    string
		settings []string
		failure  string
	}{
		{"/301?to=/up/%3Ftoken=hunter2", nil, "301 Moved Permanently from " + server.Listener.Addr().String() +
			", Location: /up/?token=xxxxx; if this status means healthy, give --check-status 2xx,301"},
		{"/308?to=https://shop.test/", nil, "X-Forwarded-Proto: https"},
		{"/400", nil, "--check-header 'Host: NAME'"},
		{"/400", []string{"Host: a"}, "--check-status 2xx,400"},
		{"/401", []string{"Authorization: Bearer hunter2"}, "Authorization: ..."},
		{"/429", []string{"200", "3XX"}, "--check-status 200,3xx,429"},
		{"/204", []string{"200"}, "204 No Content"},
		{"/302", []string{"200", "3xx"}, ""},
		{"/429", []string{"2xx", "429"}, ""},
	} {
		_, err := probeWith(t, c.check, at(server.Listener, "http"), options(t, c.settings...))
		wantFailure(t, err, c.failure)
	}
	if _, err := probeWith(t, "/503", at(server.Listener, "http"), options(t)); err == nil || strings.Contains(err.Error(), "--check") {
		t.Errorf("a 503 needs no other setting, and gives %v", err)
	}
}

func TestTLSServerNameComesFromTheHostHeader(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if hello.ServerName != "shop.test" {
			return nil, errors.New("unknown name")
		}
		return nil, nil
	}}
	server.StartTLS()
	defer server.Close()
	_, err := probeWith(t, "/", at(server.Listener, "https"), options(t))
	wantFailure(t, err, "--check-header 'Host: NAME'")
	_, err = probeWith(t, "/", at(server.Listener, "https"), options(t, "Host: shop.test:8443"))
	wantFailure(t, err, "")
}

func TestNamedHostIsVerified(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler()) // its certificate is for example.com
	defer server.Close()
	trusted := x509.NewCertPool()
	trusted.AddCert(server.Certificate())
	for _, c := range []struct {
		url     string
		pool    *x509.CertPool
		failure string
	}{
		{"https://example.com/", trusted, ""},
		{"https://shop.test/", trusted, "not shop.test"},
		{"https://example.com/", nil, "x509"},
		{"https://example.com/", x509.NewCertPool(), "x509"},
	} {
		target := Target{ExtraCAs: func() *x509.CertPool { return c.pool }}
		conn, err := tls.Dial("tcp", server.Listener.Addr().String(), target.tlsConfig(httptest.NewRequest(http.MethodGet, c.url, nil)))
		wantFailure(t, err, c.failure)
		if err == nil {
			conn.Close()
		}
	}
}

func FuzzParseHeader(f *testing.F) {
	for _, seed := range []string{"Host: a:1", "a:b", "A: b\r\nC: d", "Host:", ": x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		header, err := ParseHeader(text)
		if err != nil {
			return
		}
		req := httptest.NewRequest(http.MethodGet, "/", nil)
		Headers{header}.applyTo(req)
		if strings.ContainsAny(req.Host+req.Header.Get(header.name), "\r\n\x00") || req.Host == "" {
			t.Errorf("%q gives the host %q and %q", text, req.Host, req.Header)
		}
	})
}
