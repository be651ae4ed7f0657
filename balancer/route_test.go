package balancer_test

import (
	"fmt"
	"math"
	"net/http"
	"testing"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

func reporting(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s %s %s [%s]", name, r.Host, r.RequestURI, r.Header.Get("X-Forwarded-Prefix"))
	}
}

func TestRouting(t *testing.T) {
	t.Parallel()
	r := start(t)
	canary := serve(t, reporting("canary")).Endpoint
	canary.DubboTag = "canary"
	r.publish("orders", serve(t, reporting("orders")).Endpoint, canary)
	r.publish("com.Acme.Billing", serve(t, reporting("billing")).Endpoint)

	for _, c := range []struct{ target, host, want string }{
		{"/items?a=1", "orders.zk.local", "orders orders.zk.local /items?a=1 []"},
		{"/", "ORDERS.zk.Internal.:8054", "orders ORDERS.zk.Internal.:8054 / []"},
		{"/billing/x", "canary.orders.zk.local", "canary canary.orders.zk.local /billing/x []"},
		{"/", "com.acme.billing.zk.local", "billing com.acme.billing.zk.local / []"},
		{"/orders/items", "localhost:8054", "orders localhost:8054 /items [/orders]"},
		{"/orders", "127.0.0.1", "orders 127.0.0.1 / [/orders]"},
		{"/orders?a=/b", "[::1]:8054", "orders [::1]:8054 /?a=/b [/orders]"},
		{"/%6Frders//x", "localhost", "orders localhost //x [/%6Frders]"},
		{"/canary.orders/", "localhost", "canary localhost / [/canary.orders]"},
		{"/orders.zk.local/x", "localhost", "orders localhost /x [/orders.zk.local]"},
		{"/com.Acme.Billing/x", "localhost", "billing localhost /x [/com.Acme.Billing]"},
		{"http://orders.zk.local:81/a?b", "orders.zk.local:81", "orders orders.zk.local:81 /a?b []"},
		{"http://orders.zk.local", "orders.zk.local", "orders orders.zk.local / []"},
		{"http://orders.zk.local?q", "other.invalid", "orders orders.zk.local /?q []"},
	} {
		r.dial().send("GET "+c.target+" HTTP/1.1\nHost: "+c.host+"\n\n").reply().is(t, 200, c.want)
	}
	r.dial().send("OPTIONS * HTTP/1.1\nHost: orders.zk.local\n\n").reply().is(t, 200, "orders orders.zk.local * []")
	r.dial().send("GET /orders/x HTTP/1.1\nHost: localhost\nX-Forwarded-Prefix: /api\n\n").reply().is(t, 200, "orders localhost /x [/api/orders]")
}

func TestProxyErrors(t *testing.T) {
	t.Parallel()
	r := start(t)
	orders := serve(t, saying("reached"))
	database := refusing(t)
	database.Protocol = registry.TCP
	r.catalog.SetNames([]string{"unread", "com.acme.billing"})
	r.publish("orders", orders.Endpoint)
	r.publish("empty")
	r.publish("database", database)
	r.publish("down", refusing(t))
	r.catalog.SetDisconnected(true)

	direct := orders.Addr.String()
	w := r.dial() // a refusal leaves the connection usable
	for _, c := range []struct {
		target, host   string
		status         int
		code, mentions string
	}{
		{"/nope/x", "localhost", 404, "unknown-service", `"nope"`},
		{"/", "localhost", 404, "unknown-service", "name a service"},
		{"/orders", "nope.zk.local", 404, "unknown-service", `"nope"`},
		{"/", "billing.zk.local", 404, "unknown-service", `"billing"`},
		{"/", "7f000001.addr.zk.local", 404, "unknown-service", "addr"},
		{"/%1b%5b2J", "localhost", 404, "unknown-service", `"\x1b[2J"`},
		{"/empty", "localhost", 503, "no-instances", "has no instances"},
		{"/canary.orders", "localhost", 503, "no-instances", "selectors"},
		{"/database", "localhost", 503, "no-instances", "tcp://"},
		{"/unread", "localhost", 503, "registry-unavailable", "ZooKeeper"},
		{"/down", "localhost", 502, "upstream-failed", "refused"},
		{"/orders", "rebound.invalid", 403, "forbidden", "rebound.invalid"},
		{"/orders", "orderszk.local", 403, "forbidden", "orderszk.local"},
		{"http://" + direct + "/orders", direct, 403, "forbidden", "zk.local"},
		{"http://" + direct + "/", "orders.zk.local", 403, "forbidden", "zk.local"},
	} {
		w.send("GET "+c.target+" HTTP/1.1\nHost: "+c.host+"\n\n").reply().isProxyError(t, c.status, c.code, c.mentions)
	}
	w.send("HEAD /nope HTTP/1.1\nHost: localhost\n\n").replyTo(http.MethodHead).isProxyError(t, 404, "unknown-service", "")
	w.send("CONNECT "+direct+" HTTP/1.1\nHost: "+direct+"\n\n").reply().isProxyError(t, 403, "forbidden", "zk.local")
	if n := orders.opened.Load(); n != 0 {
		t.Errorf("%d refused requests reached the instance", n)
	}
}

func TestFirstRequestWaitsForTheService(t *testing.T) {
	t.Parallel()
	r := start(t)
	orders := serve(t, saying("ok"))
	r.catalog.SetNames([]string{"orders"})
	w := r.dial().send("GET /orders HTTP/1.1\nHost: localhost\n\n")
	r.awaitMetric(1, "connections")
	r.publish("orders", orders.Endpoint)
	w.reply().is(t, 200, "ok")
}

func TestUpstreamPort(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	r := start(t, func(o *balancer.Options) {
		o.Upstreams = []balancer.Upstream{{Service: "http.orders.zk.local", Listen: port}}
	})
	r.publish("orders", serve(t, reporting("orders")).Endpoint)
	r.publish("billing", serve(t, reporting("billing")).Endpoint)

	w := r.dialPort(port)
	w.send("GET /billing/x HTTP/1.1\nHost: shop.invalid\n\n").reply().is(t, 200, "orders shop.invalid /billing/x []")
	w.send("GET / HTTP/1.1\nHost: billing.zk.local\n\n").reply().is(t, 200, "orders billing.zk.local / []")
	w.send("GET http://shop.invalid/ HTTP/1.1\nHost: shop.invalid\n\n").reply().isProxyError(t, 403, "forbidden", "shop.invalid")
	w.send("CONNECT billing.zk.local:80 HTTP/1.1\nHost: billing.zk.local\n\n").reply().isProxyError(t, 403, "forbidden", "proxy port")
}

func TestEachRequestDrawsByWeight(t *testing.T) {
	t.Parallel()
	r := start(t)
	weights := map[string]int{"a": 100, "b": 100, "c": 200, "idle": 0}
	var endpoints []catalog.Endpoint
	for name, weight := range weights {
		endpoints = append(endpoints, weighing(weight, serve(t, saying(name)).Endpoint))
	}
	rpc := weighing(1000, serve(t, saying("not HTTP")).Endpoint)
	rpc.Protocol = registry.Dubbo
	r.publish("orders", append(endpoints, rpc)...)

	const requests = 1000
	got := map[string]int{}
	for range requests { // all on one connection
		got[r.get("/orders").body]++
	}
	for name, weight := range weights {
		// The margin is over five standard deviations.
		if share := float64(got[name]) / requests; math.Abs(share-float64(weight)/400) > 0.09 {
			t.Errorf("weight %d got %.0f%%", weight, 100*share)
		}
	}
	if len(got) != 3 {
		t.Errorf("answers came from %v", got)
	}
}

func TestLoopIsBroken(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", catalog.Endpoint{Instance: registry.Instance{Protocol: registry.HTTP}, Addr: r.Addr()})
	r.dial().send("GET / HTTP/1.1\nHost: orders.zk.local\n\n").reply().isProxyError(t, 508, "loop", "3 times")
	if got := r.Traffic()[0].Requests; got != 3 {
		t.Errorf("the request went round %d times, want 3", got)
	}
}

func TestOtherSidecarsAreNoLoop(t *testing.T) {
	t.Parallel()
	r := start(t)
	next := serve(t, saying("ok")).Endpoint
	for range 4 {
		hop := start(t)
		hop.publish("orders", next)
		next.Addr = hop.Addr()
	}
	r.publish("orders", next)
	r.dial().send("GET / HTTP/1.1\nHost: orders.zk.local\n\n").reply().is(t, 200, "ok")
}
