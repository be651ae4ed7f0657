package balancer_test

import (
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/registry"
)

func echoProto(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) }

func (r *rig) getH2(target string) reply {
	transport := &http.Transport{Protocols: onlyH2C()}
	defer transport.CloseIdleConnections()
	return replyOf((&http.Client{Transport: transport, Timeout: patience}).Get(r.url(target)))
}

func TestAnyClientReachesAnyVersion(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
		two := serveH2C(t, echoProto)
		r.publish("one", serve(t, echoProto).Endpoint)
		r.publish("two", two.Endpoint)
		r.get("/one").is(t, 200, "HTTP/1.1")
		r.get("/two").is(t, 200, "HTTP/2.0")
		r.getH2("/one").is(t, 200, "HTTP/1.1")
		r.getH2("/two").is(t, 200, "HTTP/2.0")
		r.dial().send("GET /two HTTP/1.1\nHost: localhost\nConnection: Upgrade\nUpgrade: websocket\n\n").reply().is(t, 200, "HTTP/2.0")
		if n := two.opened.Load(); n != 1 {
			t.Errorf("%d HTTP/2 connections, want 1", n)
		}
	})
}

func TestHTTP2StreamResetIsRetriedOnlyForGET(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
		var delivered atomic.Int32
		for _, want := range []int{200, 502} {
			r.publish("orders", serveH2C(t, saying("")).Endpoint, favoured(serveH2C(t, func(http.ResponseWriter, *http.Request) {
				delivered.Add(1)
				panic(http.ErrAbortHandler)
			}).Endpoint))
			method := map[int]string{200: "GET", 502: "POST"}[want]
			if got := r.dial().send(method + " /orders HTTP/1.1\nHost: localhost\n\n").reply(); got.status != want || delivered.Swap(0) != 1 {
				t.Errorf("%s: got %+v, want %d", method, got, want)
			}
		}
	})
}

func serveTLS(t *testing.T, h2 bool, host string) *backend {
	b := newBackend(t, echoProto)
	b.Protocol, b.Host, b.EnableHTTP2 = registry.HTTPS, host, h2
	b.StartTLS()
	return b
}

// trustTestServers trusts httptest's certificate, which names 127.0.0.1, example.com
// and *.example.com. No name is ever resolved.
func trustTestServers(o *balancer.Options) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	o.RootCAs = x509.NewCertPool()
	o.RootCAs.AddCert(server.Certificate())
}

func TestHTTPSInstances(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
		old := serveTLS(t, false, "example.com")
		r.publish("new", serveTLS(t, true, "127.0.0.1").Endpoint)
		r.publish("old", old.Endpoint)
		r.publish("misnamed", serveTLS(t, false, "other.invalid").Endpoint)

		r.get("/new").is(t, 200, "HTTP/1.1")
		r.getH2("/new").is(t, 200, "HTTP/2.0")
		for range 10 {
			r.getH2("/old").is(t, 200, "HTTP/1.1")
		}
		if n := old.opened.Load(); n > 5 {
			t.Errorf("%d connections for 10 requests in a row", n)
		}
		r.get("/misnamed").isRefusal(t, 502, "upstream-failed", "not other.invalid")
	}, trustTestServers)
}

func TestCertificateMayNameTheService(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
		r.publish("orders", serveTLS(t, false, "127.0.0.9").Endpoint)
		r.get("/orders").is(t, 200, "HTTP/1.1")
	}, trustTestServers, func(o *balancer.Options) { o.Domains = []string{"zk.local", "example.com"} })
}

func TestUntrustedCertificateIsRefused(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
		r.publish("orders", serveTLS(t, false, "127.0.0.1").Endpoint)
		r.get("/orders").isRefusal(t, 502, "upstream-failed", "x509")
	})
}
