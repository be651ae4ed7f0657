package balancer_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

func tagged(tag string, e catalog.Endpoint) catalog.Endpoint {
	e.Tags = []string{tag}
	return e
}

// fragile has no keep-alive. It never answers /slow, and closes the connection for /fatal and while drops is above 0.
func fragile(t *testing.T, name string, drops *atomic.Int32) *backend {
	return serve(t, func(w http.ResponseWriter, req *http.Request) {
		switch {
		case req.URL.Path == "/slow":
			_, _ = io.Copy(io.Discard, req.Body)
			hold(req, nil)
		case req.URL.Path == "/fatal", drops != nil && drops.Add(-1) >= 0:
			panic(http.ErrAbortHandler)
		default:
			w.Header().Set("Connection", "close")
			_, _ = io.WriteString(w, name)
		}
	})
}

func TestASlowPathSendsNothingToASideOfZero(t *testing.T) {
	t.Parallel()
	r, canary := start(t), serve(t, saying("canary"))
	a, b := fragile(t, "stable", nil), fragile(t, "stable", nil)
	listing := catalog.Listing{Endpoints: listOf(tagged("canary", canary.Endpoint), a.Endpoint, b.Endpoint)}
	must(t, listing.Policy.Set("split", "canary:0"))
	must(t, listing.Policy.Set("response-timeout", "100ms"))
	r.catalog.Publish("orders", listing)
	r.get("/orders/slow")
	for range 4 {
		r.post("/orders/slow", "x")
	}
	for range 20 {
		r.post("/orders/a", "x")
	}
	if n := canary.opened.Load(); n != 0 {
		t.Fatalf("the canary got %d connections", n)
	}

	a.Close()
	b.Close()
	must(t, listing.Policy.Set("response-timeout", "off"))
	r.catalog.Publish("orders", listing)
	r.post("/orders/a", "x").is(t, 200, "canary")
}

func TestARequestThatNoInstanceAnswersEjectsNone(t *testing.T) {
	t.Parallel()
	r := start(t)
	var endpoints []catalog.Endpoint
	for i := range 4 {
		endpoints = append(endpoints, fragile(t, strconv.Itoa(i), nil).Endpoint)
	}
	r.publish("orders", endpoints...)
	r.get("/orders/fatal").isProxyError(t, 502, "upstream-failed", "")
	if n := r.metric("ejections_total", "orders"); n != 0 {
		t.Errorf("%v instances were ejected", n)
	}

	r.publish("stock", drawnFirst(endpoints[0]), serve(t, saying("sound")).Endpoint)
	r.get("/stock/fatal").is(t, 200, "sound")
	if n := r.metric("ejections_total", "stock"); n != 1 {
		t.Errorf("%v instances were ejected, although another answered", n)
	}
}

func TestAStickyClientMovesOnlyWhenItsInstanceHasGone(t *testing.T) {
	t.Parallel()
	var drops atomic.Int32
	r, home, other := start(t), fragile(t, "home", &drops), serve(t, saying("other")).Endpoint
	r.client.Jar, _ = cookiejar.New(nil)
	r.publishWith("orders", "sticky", "cookie", home.Endpoint)
	r.get("/orders/a").is(t, 200, "home")
	r.publishWith("orders", "sticky", "cookie", home.Endpoint, drawnFirst(other))

	drops.Store(1)
	r.get("/orders/a").is(t, 200, "home")
	r.get("/orders/fatal").is(t, 200, "other")
	r.get("/orders/a").is(t, 200, "home")

	home.Close()
	if got := r.get("/orders/a"); got.body != "other" || got.header.Get("Set-Cookie") == "" {
		t.Errorf("got %q and the header %v", got.body, got.header)
	}
}

func TestEachSelectionHasACookieOfItsOwn(t *testing.T) {
	t.Parallel()
	r, endpoints := start(t), numbered(t, 8)
	for i := range endpoints {
		endpoints[i] = tagged([]string{"shop", "admin"}[i%2], endpoints[i])
	}
	r.publishWith("orders", "sticky", "cookie", endpoints...)
	// A browser sends a host's cookies to all of its ports.
	cookies := map[string]string{}
	get := func(name string) string {
		request := "GET / HTTP/1.1\nHost: " + name + ".zk.local\n"
		for name, value := range cookies {
			request += "Cookie: " + name + "=" + value + "\n"
		}
		got := r.dial().send(request + "\n").reply()
		if cookie, err := http.ParseSetCookie(got.header.Get("Set-Cookie")); err == nil {
			cookies[cookie.Name] = cookie.Value
		}
		return got.body
	}
	homes := map[string]string{"orders": get("orders"), "shop.orders": get("shop.orders"), "admin.orders": get("admin.orders")}
	if homes["orders"] != homes["shop.orders"] && homes["orders"] != homes["admin.orders"] {
		t.Errorf("the client left its instance, which a selector matches: %v", homes)
	}
	for range 10 {
		for name, home := range homes {
			if got := get(name); got != home {
				t.Fatalf("%s went from %s to %s", name, home, got)
			}
		}
	}
}

func TestStickySourceIgnoresAForwardedPort(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publishWith("orders", "sticky", "source", numbered(t, 4)...)
	conn := r.dial()
	from := func(source string) string {
		return conn.send("GET /orders HTTP/1.1\nHost: localhost\nX-Forwarded-For: " + source + "\n\n").reply().body
	}
	for client := range 20 {
		v4, v6 := "198.51.100."+strconv.Itoa(client), "2001:db8::"+strconv.Itoa(client)
		for written, source := range map[string]string{v4 + ":40001": v4, "[" + v6 + "]:40001": v6, "[" + v6 + "]": v6} {
			if got, want := from(written), from(source); got != want {
				t.Fatalf("%s goes to %s, but %s to %s", written, got, source, want)
			}
		}
	}
}

func TestAGETSurvivesACrashOfTheOnlyOpenSide(t *testing.T) {
	t.Parallel()
	r := start(t)
	var blue atomic.Pointer[backend]
	blue.Store(serve(t, func(http.ResponseWriter, *http.Request) {
		_ = blue.Load().Listener.Close()
		panic(http.ErrAbortHandler)
	}))
	r.publishWith("orders", "split", "green:0", blue.Load().Endpoint, tagged("green", serve(t, saying("green")).Endpoint))
	r.get("/orders/a").is(t, 200, "green")
}

func TestAStickyGETStillTriesTwoOtherInstances(t *testing.T) {
	t.Parallel()
	r, home, second := start(t), fragile(t, "home", nil), fragile(t, "second", nil)
	r.client.Jar, _ = cookiejar.New(nil)
	r.publishWith("orders", "sticky", "cookie", home.Endpoint)
	r.get("/orders/a").is(t, 200, "home")
	r.publishWith("orders", "sticky", "cookie", home.Endpoint, drawnFirst(second.Endpoint), serve(t, saying("third")).Endpoint)
	r.get("/orders/fatal").is(t, 200, "third")
}

func TestAClientGetsANewCookieIfItsInstanceLeavesDuringAGET(t *testing.T) {
	t.Parallel()
	r, other := start(t), serve(t, saying("other")).Endpoint
	home := serve(t, func(_ http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/poll" {
			r.publishWith("orders", "sticky", "cookie", other)
			panic(http.ErrAbortHandler)
		}
	})
	r.client.Jar, _ = cookiejar.New(nil)
	r.publishWith("orders", "sticky", "cookie", home.Endpoint)
	r.get("/orders/a").is(t, 200, "")
	if got := r.get("/orders/poll"); got.body != "other" || got.header.Get("Set-Cookie") == "" {
		t.Errorf("got %q and the header %v", got.body, got.header)
	}
}

func TestTheLeaderHasACookieOfItsOwn(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publishWith("orders", "sticky", "cookie", numbered(t, 2)...)
	got := r.dial().send("GET / HTTP/1.1\nHost: leader.orders.zk.local\n\n").reply()
	if cookie := got.header.Get("Set-Cookie"); !strings.HasPrefix(cookie, "zksidecar-leader.orders=") {
		t.Errorf("got the cookie %q", cookie)
	}
}

func TestAPOSTThatGetsNoAnswerEjectsNone(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publishWith("orders", "response-timeout", "50ms", fragile(t, "a", nil).Endpoint, fragile(t, "b", nil).Endpoint)
	r.post("/orders/slow", "x").isProxyError(t, 504, "timeout", "")
	r.post("/orders/fatal", "x")
	if n := r.metric("ejections_total", "orders"); n != 0 {
		t.Errorf("%v instances were ejected", n)
	}
}

func TestOneStickyClientOnABrokenPageMakesNoInstanceSick(t *testing.T) {
	t.Parallel()
	r := start(t)
	var endpoints []catalog.Endpoint
	var broken [3]atomic.Bool
	for i := range broken {
		endpoints = append(endpoints, serve(t, func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/broken" || req.Header.Get("X-User") == "damaged" || broken[i].Load() {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}).Endpoint)
	}
	r.publishWith("orders", "sticky", "header:X-User", endpoints...)
	conn := r.dial()
	get := func(user, path string) {
		conn.send("GET /orders" + path + " HTTP/1.1\nHost: localhost\nX-User: " + user + "\n\n").reply()
	}
	browse := func() {
		for user := range 200 {
			get(strconv.Itoa(user), "/")
		}
	}
	for user, path := range map[string]string{"poller": "/broken", "damaged": "/"} {
		browse()
		for range 40 {
			get(user, path)
		}
		if strings.Contains(r.logged.String(), `"cause":"failing"`) {
			t.Fatalf("%s made an instance sick: %s", user, r.logged.String())
		}
	}
	broken[0].Store(true)
	browse()
	browse()
	if !strings.Contains(r.logged.String(), endpoints[0].Addr.String()+`","cause":"`) {
		t.Errorf("the instance that fails all of its clients is not named: %s", r.logged.String())
	}
}

func TestInstanceThatLacksWhatItsPeersServeIsPassedOver(t *testing.T) {
	t.Parallel()
	r, empty := start(t), serve(t, http.NotFound).Endpoint
	r.publish("orders", append(numbered(t, 2), empty)...)
	missed := 0
	for i := range 300 {
		if r.get("/orders/"+strconv.Itoa(i)).status == http.StatusNotFound {
			missed++
		}
	}
	if missed > 30 || r.metric("outlier", empty.Addr.String(), "failing") != 1 {
		t.Errorf("%d requests got 404; traffic %+v", missed, r.traffic(empty))
	}
}

// A POST cannot be sent to another instance, so nothing else would ever show the fault.
func TestAnInstanceThatAnswersNoPOSTsInARowIsEjected(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publishWith("orders", "outliers", "off", fragile(t, "a", nil).Endpoint)
	for i, path := range []string{"fatal", "fatal", "a", "fatal", "fatal", "fatal"} {
		if n := r.metric("ejections_total", "orders"); n != 0 {
			t.Fatalf("it was ejected after %d requests", i)
		}
		r.post("/orders/"+path, "x")
	}
	r.awaitMetric(1, "ejections_total")
}
