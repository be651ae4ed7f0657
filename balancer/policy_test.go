package balancer_test

import (
	"cmp"
	"io"
	"net/http"
	"net/http/cookiejar"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/base/hessian"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// publishWith publishes a service under a policy of one key.
func (r *rig) publishWith(service, key, value string, endpoints ...catalog.Endpoint) {
	r.t.Helper()
	listing := catalog.Listing{Endpoints: listOf(endpoints...)}
	must(r.t, listing.Policy.Set(key, value))
	r.catalog.Publish(service, listing)
}

func numbered(t *testing.T, n int) (endpoints []catalog.Endpoint) {
	for i := range n {
		endpoints = append(endpoints, serve(t, saying(strconv.Itoa(i))).Endpoint)
	}
	return endpoints
}

func TestStickyCookie(t *testing.T) {
	t.Parallel()
	r, endpoints := start(t), numbered(t, 4)
	r.publishWith("Orders", "sticky", "cookie", endpoints...)
	r.publishWith("stock", "sticky", "cookie", endpoints...)
	r.client.Jar, _ = cookiejar.New(nil)
	first := r.get("/orders/a")
	if got := first.header.Get("Set-Cookie"); !regexp.MustCompile(`^zksidecar-orders=[0-9a-f]{16}; Path=/orders; HttpOnly$`).MatchString(got) {
		t.Errorf("the cookie is %q", got)
	}
	h2 := r.h2Client()
	h2.Jar = r.client.Jar
	for range 10 {
		r.get("/stock/a")
		for _, got := range []reply{r.post("/orders/b/c", "x"), replyOf(h2.Get(r.url("/orders")))} {
			got.is(t, 200, first.body)
			if got.header.Get("Set-Cookie") != "" {
				t.Fatal("the cookie was set again")
			}
		}
	}
	got := r.dial().send("GET / HTTP/1.1\nHost: orders.zk.local\nX-Forwarded-Proto: https\nCookie: a; zksidecar-orders=\"<x>\n\n").reply()
	if cookie := got.header.Get("Set-Cookie"); got.status != 200 || !strings.HasSuffix(cookie, "; Path=/; HttpOnly; Secure; SameSite=None") {
		t.Errorf("behind HTTPS and with a bad cookie, got %d and the cookie %q", got.status, cookie)
	}
}

func TestStickyClientStaysWhenAnIdleConnectionCloses(t *testing.T) {
	t.Parallel()
	r := start(t)
	closing := serveRaw(t, func(w *rawConn) {
		w.request()
		w.send("HTTP/1.1 200 OK\nContent-Length: 4\n\nhome").request()
	})
	r.publishWith("orders", "sticky", "cookie", drawnFirst(closing), serve(t, saying("other")).Endpoint)
	r.client.Jar, _ = cookiejar.New(nil)
	for range 3 {
		r.get("/orders").is(t, 200, "home")
	}
}

func TestStickyHashes(t *testing.T) {
	t.Parallel()
	r, other, endpoints := start(t), start(t), numbered(t, 4)
	for sticky, field := range map[string]string{"header:X-User": "x-user: ", "source": "X-Forwarded-For: 10.9.9.9, 10.0.0."} {
		r.publishWith("orders", "sticky", sticky, endpoints...)
		other.publishWith("orders", "sticky", sticky, endpoints...)
		one, two, used := r.dial(), other.dial(), map[string]bool{}
		for client := range 30 {
			request := "GET /orders HTTP/1.1\nHost: localhost\n" + field + strconv.Itoa(client) + "\n\n"
			home := one.send(request).reply().body
			two.send(request).reply().is(t, 200, home)
			used[home] = true
		}
		if len(used) < 2 {
			t.Errorf("sticky=%s uses only %v", sticky, used)
		}
	}
}

func TestTunnelsStickBySource(t *testing.T) {
	t.Parallel()
	addr := freePort(t)
	r := start(t, func(o *balancer.Options) {
		o.Upstreams = []balancer.Upstream{{Service: "orders", Listen: addr, TCP: true}}
	})
	r.publishWith("orders", "sticky", "source", numbered(t, 4)...)
	home := r.get("/orders").body
	for range 10 {
		r.dialPort(addr).send("GET / HTTP/1.0\n\n").reply().is(t, 200, home)
	}
}

func TestPolicyReplacesTheResponseTimeout(t *testing.T) {
	t.Parallel()
	r := start(t, func(o *balancer.Options) { o.ResponseTimeout = time.Hour })
	r.publishWith("hung", "response-timeout", "20ms", serve(t, func(_ http.ResponseWriter, req *http.Request) { hold(req, nil) }).Endpoint)
	r.get("/hung").isProxyError(t, 504, "timeout", "")

	r.reconfigure(func(o *balancer.Options) { o.ResponseTimeout = time.Millisecond })
	r.publishWith("slow", "response-timeout", "off", serve(t, func(http.ResponseWriter, *http.Request) { time.Sleep(50 * time.Millisecond) }).Endpoint)
	r.get("/slow").is(t, 200, "")
}

func TestMaxRequests(t *testing.T) {
	t.Parallel()
	r, release, replies := start(t), make(chan struct{}), make(chan reply)
	var arrived atomic.Int32
	r.publishWith("orders", "max-requests", "3", serve(t, func(w http.ResponseWriter, req *http.Request) {
		arrived.Add(1)
		hold(req, release)
		_, _ = io.WriteString(w, "done")
	}).Endpoint)
	for range 10 {
		go func() { replies <- r.get("/orders") }()
	}
	for range 7 {
		await(t, "a refusal", replies).isProxyError(t, 503, "overloaded", "max-requests")
	}
	close(release)
	for range 3 {
		await(t, "an answer", replies).is(t, 200, "done")
	}
	if arrived.Load() != 3 {
		t.Errorf("%d requests arrived", arrived.Load())
	}
}

func TestDeadZoneOrCanaryFailsNoRequest(t *testing.T) {
	t.Parallel()
	r, dead, sound := start(t), refusing(t), serve(t, saying("sound")).Endpoint
	dead.Zone = "a"
	r.catalog.SetZone("a")
	r.publish("zoned", dead, sound)
	r.publishWith("split", "split", "a:100", dead, sound)
	for range 5 {
		r.post("/zoned", "x").is(t, 200, "sound")
		r.post("/split", "x").is(t, 200, "sound")
	}
}

func TestDubboCallsObeyThePolicy(t *testing.T) {
	t.Parallel()
	r, release := start(t), make(chan struct{})
	defer close(release)
	var providers []catalog.Endpoint
	for i := range 4 {
		p := serveDubbo(t, func(c providerCall) providerReply {
			if c.method == "add" {
				<-release
			}
			return returning(hessian.String(strconv.Itoa(i)))
		})
		p.Zone = "zone" + strconv.Itoa(i)
		providers = append(providers, p.Endpoint)
	}
	r.client.Jar, _ = cookiejar.New(nil)
	for _, c := range []struct{ key, value, zone, want string }{
		{"sticky", "cookie", "", ""},
		{"sticky", "source", "", ""},
		{"sticky", "header:Content-Type", "", ""},
		{"outliers", "on", "zone1", "\"1\"\n"},
		{"split", "zone2:100", "zone1", "\"2\"\n"},
	} {
		r.catalog.SetZone(c.zone)
		r.publishWith("orders", c.key, c.value, providers...)
		want := cmp.Or(c.want, r.call("/orders/name", "[]").body)
		for range 10 {
			r.call("/orders/name", "[]").is(t, 200, want)
		}
	}

	// The providers are connected by now, so the timeout is not spent on a handshake.
	r.publishWith("orders", "response-timeout", "20ms", providers[2])
	r.call("/orders/add", "[]").isProxyError(t, 504, "timeout", "")

	r.publishWith("orders", "max-requests", "1", providers[2])
	replies := make(chan reply, 2)
	for range 2 {
		go func() { replies <- r.call("/orders/add", "[]") }()
	}
	await(t, "a refusal", replies).isProxyError(t, 503, "overloaded", "max-requests")
}
