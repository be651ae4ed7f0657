package balancer_test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestUnsentRequestMovesOn(t *testing.T) {
	t.Parallel()
	r := start(t)
	for _, body := range []string{"small", strings.Repeat("large", 100_000)} {
		endpoints := []catalog.Endpoint{serve(t, echoBody).Endpoint}
		for range 6 {
			endpoints = append(endpoints, drawnFirst(refusing(t)))
		}
		r.publish("orders", endpoints...)
		r.post("/orders", body).is(t, 200, body)
	}
	r.awaitMetric(12, "retries_total", "orders")
}

func TestOnlySafeRequestsAreSentTwice(t *testing.T) {
	const rest = " /orders HTTP/1.1\nHost: localhost\n"
	t.Parallel()
	r := start(t)
	for request, again := range map[string]bool{
		"GET" + rest + "\n":                      true,
		"HEAD" + rest + "\n":                     true,
		"OPTIONS" + rest + "\n":                  true,
		"GET" + rest + "Content-Length: 1\n\na":  false,
		"POST" + rest + "Content-Length: 1\n\na": false,
		"POST" + rest + "Idempotency-Key: 1\n\n": false,
		"PUT" + rest + "Content-Length: 0\n\n":   false,
		"DELETE" + rest + "\n":                   false,
		"TRACE" + rest + "\n":                    false,
	} {
		var crashes atomic.Int32
		spare := serve(t, saying(""))
		r.publish("orders", drawnFirst(crashing(t, &crashes)), spare.Endpoint)
		if got := r.dial().send(request).replyTo(strings.Fields(request)[0]); again {
			got.is(t, 200, "")
		} else {
			got.isProxyError(t, 502, "upstream-failed", "got the request")
		}
		if crashes.Load() != 1 || (spare.opened.Load() == 1) != again {
			t.Errorf("%q: delivered %d and %d times", request, crashes.Load(), spare.opened.Load())
		}
	}
}

// The instance closes a pooled connection just as a request arrives on it.
func TestRaceWithAnIdleClose(t *testing.T) {
	t.Parallel()
	r := start(t)
	var posts atomic.Int32
	only := serveRaw(t, func(w *rawConn) {
		for first := true; ; first = false {
			req := w.request()
			if req != nil && req.Method == http.MethodPost {
				posts.Add(1)
				return
			}
			if req == nil || !first {
				return
			}
			w.send("HTTP/1.1 204 No Content\n\n")
		}
	})
	r.publish("orders", only)
	w := r.dial()
	for range 3 {
		w.send(getOrders).reply().is(t, 204, "")
	}
	if n := r.metric("ejections_total"); n != 0 {
		t.Errorf("%v ejections for closing an idle connection", n)
	}
	// An http.Transport would send this one again.
	w.send("POST /orders HTTP/1.1\nHost: localhost\nIdempotency-Key: 1\n\n").reply().isProxyError(t, 502, "upstream-failed", "")
	if n := posts.Load(); n != 1 {
		t.Errorf("the POST was delivered %d times", n)
	}
}

func TestNoRetryOnceAResponseHasBegun(t *testing.T) {
	t.Parallel()
	r := start(t)
	spare := serve(t, saying("spare"))
	r.publish("orders", drawnFirst(answering(t, "HTTP/1.1 2")), spare.Endpoint)
	r.get("/orders").isProxyError(t, 502, "upstream-failed", "")

	busy := drawnFirst(answering(t, "HTTP/1.1 503 Busy\nContent-Length: 4\n\nbusy"))
	r.publish("orders", busy, spare.Endpoint)
	r.get("/orders").is(t, 503, "busy")
	if got := r.traffic(busy); got.Failures != 0 || spare.opened.Load() != 0 {
		t.Errorf("traffic %+v, and %d connections to the spare", got, spare.opened.Load())
	}
}

func TestRetriesAreLimited(t *testing.T) {
	t.Parallel()
	r := start(t)
	var crashes atomic.Int32
	var endpoints []catalog.Endpoint
	for range 5 {
		endpoints = append(endpoints, crashing(t, &crashes))
	}
	r.publish("orders", endpoints...)
	r.get("/orders").isProxyError(t, 502, "upstream-failed", "")
	if n := crashes.Load(); n != 3 {
		t.Fatalf("one request was delivered %d times, want 3", n)
	}

	began := time.Now()
	const requests = 200
	for range requests - 1 {
		r.get("/orders").isProxyError(t, 502, "upstream-failed", "")
	}
	allowed := 100 * (1 + int32(time.Since(began)/(9*time.Second)))
	if retries := crashes.Load() - requests; retries < 100 || retries > allowed || r.metric("retries_denied_total") == 0 {
		t.Errorf("%d retries, want 100 to %d, and %v denied", retries, allowed, r.metric("retries_denied_total"))
	}
}

func TestCrashFailsNoOpenGET(t *testing.T) {
	t.Parallel()
	r := start(t)
	const open = 40
	var arrived atomic.Int32
	doomed := serve(t, func(_ http.ResponseWriter, req *http.Request) {
		arrived.Add(1)
		<-req.Context().Done()
	})
	r.publish("orders", drawnFirst(doomed.Endpoint), serve(t, saying("ok")).Endpoint)
	replies := make(chan reply, open)
	for range open {
		go func() { replies <- r.get("/orders") }()
	}
	zktest.Eventually(t, "all are open", func() bool { return arrived.Load() == open })
	doomed.Listener.Close()
	doomed.CloseClientConnections()
	for range open {
		(<-replies).is(t, 200, "ok")
	}
	if n := r.metric("ejections_total"); n != 1 {
		t.Errorf("one crash made %v ejections", n)
	}
}

func TestEjectedInstanceReturns(t *testing.T) {
	t.Parallel()
	r := start(t)
	var healed atomic.Bool
	flaky := drawnFirst(serve(t, func(w http.ResponseWriter, req *http.Request) {
		if !healed.Load() {
			panic(http.ErrAbortHandler)
		}
		saying("flaky")(w, req)
	}).Endpoint)
	steady := serve(t, saying("steady")).Endpoint
	r.publish("orders", flaky, steady)

	began := time.Now()
	r.get("/orders").is(t, 200, "steady")
	if until := r.traffic(flaky).EjectedUntil; until.Before(began.Add(time.Second)) && time.Since(began) < time.Second {
		t.Errorf("ejected until %v", until)
	}
	healed.Store(true)
	r.publish("orders", steady, flaky) // a new snapshot forgets nothing
	zktest.Eventually(t, "the instance returns", func() bool { return r.get("/orders").body == "flaky" })
	if took := time.Since(began); took < time.Second {
		t.Errorf("it was back after %v", took)
	}
	r.get("/orders").is(t, 200, "flaky")
	if log := r.logged.String(); strings.Count(log, "ejected") != 1 || strings.Count(log, "instance answers again") != 1 {
		t.Errorf("log:\n%s", log)
	}
}

func TestWhenAllAreEjectedAllAreTried(t *testing.T) {
	t.Parallel()
	r := start(t)
	var healed atomic.Bool
	flaky := serve(t, func(http.ResponseWriter, *http.Request) {
		if !healed.Load() {
			panic(http.ErrAbortHandler)
		}
	})
	r.publish("orders", flaky.Endpoint, refusing(t), weighing(0, serve(t, saying("weight 0 is no fallback")).Endpoint))
	r.get("/orders").isProxyError(t, 502, "upstream-failed", "")
	r.awaitMetric(1, "ejections_total")
	r.publish("orders", drawnFirst(flaky.Endpoint), serve(t, saying("sound")).Endpoint)
	r.get("/orders").is(t, 200, "sound")
	r.awaitMetric(2, "ejections_total")
	r.publish("orders", flaky.Endpoint, weighing(0, serve(t, saying("weight 0 is no fallback")).Endpoint))
	healed.Store(true)
	r.post("/orders", "a").is(t, 200, "")
}

func TestResponseTimeout(t *testing.T) {
	const limit = 500 * time.Millisecond
	t.Parallel()
	r := start(t, func(o *balancer.Options) { o.ResponseTimeout = limit })
	frozen := func() catalog.Endpoint { return drawnFirst(serveRaw(t, func(w *rawConn) { _, _ = w.rest() })) }
	r.publish("orders", frozen(), serve(t, saying("ok")).Endpoint)
	r.get("/orders").is(t, 200, "ok")
	r.publish("orders", frozen(), serve(t, saying("ok")).Endpoint)
	r.post("/orders", "a").isProxyError(t, 504, "timeout", "response timeout")
	r.awaitMetric(1, "ejections_total")

	// Neither a slow upload nor a slow body counts.
	r.publish("orders", serveRaw(t, func(w *rawConn) {
		w.request()
		w.send("HTTP/1.1 200 OK\nContent-Length: 2\n\no")
		time.Sleep(2 * limit)
		w.send("k")
	}))
	w := r.dial().send("POST /orders HTTP/1.1\nHost: localhost\nContent-Length: 2\n\na")
	time.Sleep(3 * limit)
	w.send("b").reply().is(t, 200, "ok")
}

func TestConnectionsAreReused(t *testing.T) {
	t.Parallel()
	r := start(t)
	const clients = 32
	orders := serve(t, saying("ok"))
	r.publish("orders", orders.Endpoint)
	var load sync.WaitGroup
	for range clients {
		w := r.dial()
		load.Go(func() {
			for range 30 {
				if got := w.send(getOrders).reply(); got.body != "ok" {
					t.Errorf("got %+v", got)
				}
			}
		})
	}
	load.Wait()
	if n := orders.opened.Load(); n > 2*clients {
		t.Errorf("%d connections for %d clients", n, clients)
	}
}

func TestPOSTAvoidsConnectionsThatMayBeStale(t *testing.T) {
	t.Parallel()
	r := start(t)
	gets, posts, h2 := serve(t, saying("ok")), serve(t, saying("ok")), serveH2C(t, saying("ok"))
	r.publish("gets", gets.Endpoint)
	r.publish("posts", posts.Endpoint)
	r.publish("h2", h2.Endpoint)
	w, other := r.dial(), r.dial()
	for range 2 {
		w.send("GET /gets HTTP/1.1\nHost: localhost\n\n").reply().is(t, 200, "ok")
		w.send("POST /posts HTTP/1.1\nHost: localhost\n\n").reply().is(t, 200, "ok")
		other.send("POST /h2 HTTP/1.1\nHost: localhost\n\n").reply().is(t, 200, "ok")
		r.awaitMetric(r.metric("requests_total", "gets"), "requests_total", "h2")
		time.Sleep(time.Second)
	}
	if gets.opened.Load() != 1 || posts.opened.Load() != 2 || h2.opened.Load() != 2 {
		t.Errorf("connections: %d for GET, %d for POST, %d for POST on HTTP/2", gets.opened.Load(), posts.opened.Load(), h2.opened.Load())
	}
}

func TestClosedConnectionIsNotUsed(t *testing.T) {
	t.Parallel()
	r := start(t)
	orders := serve(t, echoBody)
	r.publish("orders", orders.Endpoint)
	for range 20 {
		r.post("/orders", "a").is(t, 200, "a")
		orders.CloseClientConnections()
	}
}

func TestInstanceThatLeavesFinishesItsRequests(t *testing.T) {
	t.Parallel()
	r := start(t)
	for _, serve := range []func(*testing.T, http.HandlerFunc) *backend{serve, serveH2C} {
		arrived, finish := make(chan struct{}), make(chan struct{})
		old := serve(t, func(w http.ResponseWriter, req *http.Request) {
			if req.Method == http.MethodPost {
				close(arrived)
				hold(req, finish)
			}
			saying("old")(w, req)
		})
		r.publish("orders", old.Endpoint)
		open := r.dial().send("POST /orders HTTP/1.1\nHost: localhost\n\n")
		await(t, "the request arrives", arrived)
		r.get("/orders").is(t, 200, "old")

		r.publish("orders", serve(t, saying("new")).Endpoint)
		r.get("/orders").is(t, 200, "new")
		zktest.Eventually(t, "its idle connections close", func() bool { return len(r.Traffic()) == 1 && old.opened.Load()-old.closed.Load() == 1 })
		close(finish)
		open.reply().is(t, 200, "old")
		zktest.Eventually(t, "its last connection closes", func() bool { return old.opened.Load() == old.closed.Load() })
	}
}
