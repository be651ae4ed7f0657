package balancer_test

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

func TestPolicyReplacesTheHost(t *testing.T) {
	t.Parallel()
	handler := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.URL.Query().Get("to"))
		fmt.Fprint(w, r.Host, r.Header["X-Forwarded-Host"])
	}
	for _, instance := range []*backend{serve(t, handler), serveH2C(t, handler)} {
		r := start(t)
		r.publishWith("shop", "host", "shop.example.com:81", instance.Endpoint)
		r.dial().send("GET / HTTP/1.1\nHost: shop.zk.local\n\n").reply().is(t, 200, "shop.example.com:81[shop.zk.local]")
		r.dial().send("GET / HTTP/1.1\nHost: shop.zk.local\nX-Forwarded-Host: www.example.org\n\n").reply().is(t, 200, "shop.example.com:81[www.example.org]")
		r.dial().send("GET /shop/ HTTP/1.0\n\n").reply().is(t, 200, "shop.example.com:81[]")
		replyOf(r.h2Client().Get(r.url("/shop/"))).is(t, 200, "shop.example.com:81["+r.Addr().String()+"]")

		// Only the client's URLs have the prefix.
		for to, want := range map[string]string{"/a": "/shop/a", "https://shop.example.com:81/a": "https://shop.example.com:81/a", "http://localhost/a": "http://localhost/shop/a"} {
			if got := r.dial().send("GET /shop/?to=" + to + " HTTP/1.1\nHost: localhost\n\n").reply().header.Get("Location"); got != want {
				t.Errorf("%s became %s, want %s", to, got, want)
			}
		}
	}
}

func TestACallOverTripleHasThePolicysHost(t *testing.T) {
	t.Parallel()
	hosts := make(chan string, 1)
	r, triple := start(t), serveH2C(t, func(_ http.ResponseWriter, r *http.Request) { hosts <- r.Host })
	triple.Protocol, triple.Methods = registry.Triple, "name"
	r.publishWith("orders", "host", "gateway.example.com", triple.Endpoint)
	r.callWith()
	if got := await(t, "the call", hosts); got != "gateway.example.com" {
		t.Errorf("the provider got %s", got)
	}
}

func TestARedirectOrCookieForThePolicysHostIsForTheClients(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publishWith("shop", "host", "shop.example.com", serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(r.Header.Get("Name"), r.Header.Get("Value"))
	}).Endpoint)
	const byHost, byPath = "GET / HTTP/1.1\nHost: shop.zk.local", "GET /shop/ HTTP/1.1\nHost: localhost"
	for _, c := range []struct{ request, name, value, want string }{
		{byHost, "Location", "http://shop.example.com/a?b", "/a?b"},
		{byHost, "Location", "HTTP://Shop.example.com:80?b", "/?b"},
		{byPath, "Location", "http://shop.example.com/a", "/shop/a"},
		{byHost, "Refresh", "1; url=//shop.example.com/a", "1; url=/a"},
		{byHost, "Set-Cookie", "a=1; domain=.Example.com; Path=/", "a=1; Path=/"},
		{byPath, "Set-Cookie", "a=1; Path=/; Domain=shop.example.com", "a=1; Path=/shop"},
		// These lead to another site or scheme, or the client takes them as they are.
		{byHost, "Location", "https://shop.example.com/a", ""},
		{byHost, "Location", "http://shop.example.com:81/a", ""},
		{byHost, "Location", "http://shop.example.com//other.example.com", ""},
		{byHost, "Location", `http://shop.example.com/\other.example.com`, ""},
		{byHost, "Location", "../a", ""},
		{byHost, "Set-Cookie", "a=1; Domain=example.org", ""},
		{byHost + "\nX-Forwarded-Host: www.example.com", "Set-Cookie", "a=1; Domain=example.com", ""},
	} {
		got := r.dial().send(c.request + "\nName: " + c.name + "\nValue: " + c.value + "\n\n").reply().header.Get(c.name)
		if want := cmp.Or(c.want, c.value); got != want {
			t.Errorf("%s became %s, want %s", c.value, got, want)
		}
	}
}

func TestANewHostGetsNewTLSConnections(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Host, " ", r.TLS.ServerName)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	r := start(t, func(o *balancer.Options) { o.RootCAs = roots })
	e := catalog.Endpoint{Addr: netip.MustParseAddrPort(server.Listener.Addr().String())}
	e.Host, e.Port, e.Protocol, e.Weight = e.Addr.Addr().String(), e.Addr.Port(), registry.HTTPS, registry.DefaultWeight
	h2 := r.h2Client()
	for _, host := range []string{"a.example.com", "b.example.com"} {
		r.publishWith("shop", "host", host, e)
		r.get("/shop/").is(t, 200, host+" "+host)
		replyOf(h2.Get(r.url("/shop/"))).is(t, 200, host+" "+host)
	}
}
