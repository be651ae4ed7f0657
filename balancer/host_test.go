package balancer_test

import (
	"fmt"
	"net/http"
	"testing"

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
