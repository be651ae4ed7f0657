//go:build clients

package clients

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// fixture is two instances of "orders", and a caller's sidecar that has an upstream
// port for them.
type fixture struct {
	directory
	*rig.Sidecar
	instances []string
	upstream  string
}

func startFixture(t *testing.T, flags ...string) fixture {
	s := fixture{directory: newDirectory(t), upstream: zktest.Addr(t)}
	for range 2 {
		server := httptest.NewServer(ordersHandler())
		t.Cleanup(server.Close)
		s.instances = append(s.instances, server.Listener.Addr().String())
	}
	s.list("orders", 100, s.instances...)
	s.Sidecar = rig.StartSidecar(t, s.connect, append(flags, "--upstream", "orders="+s.upstream)...)
	s.AwaitInstances("orders", s.instances...)
	return s
}

func ordersHandler() http.Handler {
	whoami := func(r *http.Request) string { return fmt.Sprint(r.Context().Value(http.LocalAddrContextKey)) }
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		received, _ := io.Copy(io.Discard, r.Body)
		switch first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); first {
		case "echo":
			fmt.Fprint(w, r.Method, " ", r.RequestURI, " ", received)
		case "cut":
			fmt.Fprint(w, "half")
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		case "socket":
			websocket.Server{Handler: func(conn *websocket.Conn) {
				if question := ""; websocket.Message.Receive(conn, &question) == nil {
					_ = websocket.Message.Send(conn, whoami(r))
				}
			}}.ServeHTTP(w, r)
		default:
			fmt.Fprint(w, whoami(r))
		}
	})
}

// register has a sidecar of its own register a server.
func (s fixture) register(t *testing.T, service, protocol, addr string) {
	host, port, _ := net.SplitHostPort(addr)
	rig.StartSidecar(t, s.connect, append([]string{
		"--service", service, "--protocol", protocol, "--advertise", host, "--port", port, "--check", "tcp",
	}, rig.Fast...)...)
	zktest.Eventually(t, addr+" is listed", func() bool { return slices.Contains(s.Instances(service), addr) })
}

// wantSpread checks that answers came from both instances, and from nothing else.
func (s fixture) wantSpread(t *testing.T, answers string) {
	t.Helper()
	if seen := spreadOf(strings.Fields(answers)); len(seen) != 2 || seen.share(s.instances...) != 1 {
		t.Errorf("answers: %v, want them from both of %v", seen, s.instances)
	}
}

// withProxy returns the arguments with which env runs a command behind the proxy.
func (s fixture) withProxy(command ...string) []string {
	proxy := "http://" + s.Proxy
	return append([]string{"-u", "no_proxy", "-u", "NO_PROXY", "http_proxy=" + proxy, "https_proxy=" + proxy}, command...)
}
