package balancer_test

import (
	"bytes"
	"crypto/x509"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/registry"
)

func echoProto(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) }

func (r *rig) h2Client() *http.Client {
	client := &http.Client{Transport: &http.Transport{Protocols: onlyH2C(), DisableCompression: true}, Timeout: testTimeout}
	r.t.Cleanup(client.CloseIdleConnections)
	return client
}

func (r *rig) getH2(target string) reply { return replyOf(r.h2Client().Get(r.url(target))) }

// Whatever a message holds, it arrives the same through every pair of versions.
func TestVersionsAgree(t *testing.T) {
	t.Parallel()
	r := start(t, trustTestServers)
	mirror := func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		maps.Copy(w.Header(), http.Header{"X-A": req.Header["X-A"], "X-Cookie": req.Header["Cookie"], "X-Target": {req.RequestURI}, "Trailer": {"Sum"}})
		_, _ = w.Write(body)
		w.Header().Set("Sum", req.Trailer.Get("Sum"))
	}
	secure := newBackend(t, mirror)
	secure.Protocol, secure.EnableHTTP2 = registry.HTTPS, true
	secure.StartTLS()
	r.publish("one", serve(t, mirror).Endpoint)
	r.publish("two", serveH2C(t, mirror).Endpoint)
	r.publish("secure", secure.Endpoint)
	clients := []*http.Client{r.client, r.h2Client()}
	rapid.Check(t, func(rt *rapid.T) {
		body, _ := io.ReadAll(noise(rapid.OneOf(rapid.Int64Range(1, 10), rapid.Int64Range(1, 600_000)).Draw(rt, "size")))
		target := rapid.StringMatching(`(/([a-c.;:@+*]|%2[fF0]){0,3}){1,3}(\?[a-z%&=]{1,6})?`).Draw(rt, "target")
		values := rapid.SliceOfN(rapid.StringMatching(`[!-~é]{1,9}`), 1, 3).Draw(rt, "values")
		service := rapid.SampledFrom([]string{"/one", "/two", "/secure"}).Draw(rt, "service")
		req, _ := http.NewRequest(http.MethodPost, r.url(service+target), bytes.NewReader(body))
		req.Header = http.Header{"X-A": values, "Cookie": {"a=1; b=2"}}
		if rapid.Bool().Draw(rt, "trailer") {
			req.ContentLength, req.Trailer = -1, http.Header{"Sum": values[:1]}
		}
		got := replyOf(clients[rapid.IntRange(0, 1).Draw(rt, "client")].Do(req))
		if got.err != nil || got.body != string(body) || !slices.Equal(got.header["X-A"], values) || got.header.Get("X-Target") != target ||
			got.header.Get("X-Cookie") != "a=1; b=2" || got.trailer.Get("Sum") != req.Trailer.Get("Sum") {
			rt.Fatalf("got %d bytes, header %v, trailer %v, error %v", len(got.body), got.header, got.trailer, got.err)
		}
	})
}

func TestAnyClientReachesAnyVersion(t *testing.T) {
	t.Parallel()
	r := start(t)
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
}

func TestHTTP2StreamResetIsRetriedOnlyForGET(t *testing.T) {
	t.Parallel()
	r := start(t)
	var delivered atomic.Int32
	for _, want := range []int{200, 502} {
		r.publish("orders", serveH2C(t, saying("")).Endpoint, drawnFirst(serveH2C(t, func(http.ResponseWriter, *http.Request) {
			delivered.Add(1)
			panic(http.ErrAbortHandler)
		}).Endpoint))
		method := map[int]string{200: "GET", 502: "POST"}[want]
		if got := r.dial().send(method + " /orders HTTP/1.1\nHost: localhost\n\n").reply(); got.status != want || delivered.Swap(0) != 1 {
			t.Errorf("%s: got %+v, want %d", method, got, want)
		}
	}
}

func serveTLS(t *testing.T, h2 bool, host string) *backend {
	b := newBackend(t, echoProto)
	b.Protocol = registry.HTTPS
	b.Host = host
	b.EnableHTTP2 = h2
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
	t.Parallel()
	r := start(t, trustTestServers)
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
	r.dial().send("GET https://new.zk.local/ HTTP/1.1\nHost: new.zk.local\n\n").reply().is(t, 200, "HTTP/1.1")
	r.get("/misnamed").isProxyError(t, 502, "upstream-failed", "not other.invalid")
}

func TestCertificateMayNameTheService(t *testing.T) {
	t.Parallel()
	r := start(t, trustTestServers, func(o *balancer.Options) { o.Domains = []string{"zk.local", "example.com"} })
	r.publish("orders", serveTLS(t, false, "127.0.0.9").Endpoint)
	r.get("/orders").is(t, 200, "HTTP/1.1")
}

func TestUntrustedCertificateIsRefused(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serveTLS(t, false, "127.0.0.1").Endpoint)
	r.get("/orders").isProxyError(t, 502, "upstream-failed", "x509")

	r.reconfigure(trustTestServers)
	r.get("/orders").is(t, 200, "HTTP/1.1")
}
