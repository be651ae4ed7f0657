package balancer_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestConfigureOpensAllOrNothing(t *testing.T) {
	t.Parallel()
	free, taken := freePort(t), serve(t, saying("")).Addr
	b := balancer.New(catalog.New(), slog.New(slog.DiscardHandler))
	err := b.Configure(balancer.Options{Listen: free, Upstreams: []balancer.Upstream{{Service: "db", Listen: taken}}}, bind)
	if failed, ok := errors.AsType[*net.OpError](err); !ok || failed.Addr.String() != taken.String() {
		t.Fatalf("Configure = %v", err)
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for range 2 { // the port is free after a failure, and after a Run
		b := balancer.New(catalog.New(), slog.New(slog.DiscardHandler))
		zktest.Eventually(t, "the port is free", func() bool { return b.Configure(balancer.Options{Listen: free}, bind) == nil })
		b.Run(ended)
	}
}

func TestShutdownFinishesOpenWork(t *testing.T) {
	t.Parallel()
	r := start(t)
	arrived, finish := make(chan struct{}, 2), make(chan struct{})
	r.publish("orders", serve(t, func(w http.ResponseWriter, req *http.Request) {
		arrived <- struct{}{}
		hold(req, finish)
		saying("done")(w, req)
	}).Endpoint)
	r.publish("db", serveRaw(t, func(w *rawConn) { w.send(digest(w.in)) }))
	idle, open := r.dial(), r.dial().send("POST /orders HTTP/1.1\nHost: localhost\n\n")
	tunnel := r.dial().send("CONNECT db.zk.local:1 HTTP/1.0\n\n")
	expectRead(t, tunnel.in, "HTTP/1.1 200 OK\r\n\r\n")
	h2 := make(chan reply, 1)
	go func() { h2 <- r.getH2("/orders") }()
	await(t, "one request arrives", arrived)
	await(t, "the other arrives", arrived)
	r.awaitMetric(4, "connections")

	done := make(chan struct{})
	go func() {
		r.Shutdown(t.Context(), testTimeout)
		close(done)
	}()
	if rest, err := idle.rest(); rest != "" || err != nil {
		t.Errorf("the idle connection got %q, error %v", rest, err)
	}
	close(finish)
	open.reply().is(t, 200, "done")
	(<-h2).is(t, 200, "done")
	r.awaitMetric(1, "connections")
	select {
	case <-done:
		t.Fatal("Shutdown did not wait for the tunnel")
	default:
	}
	must(t, tunnel.CloseWrite())
	expectRead(t, tunnel.in, "0 bytes")
	await(t, "Shutdown returns", done)
}

// Every request on a connection is answered, and the last answer says that it is.
func TestShutdownLosesNoRequestOfABusyClient(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serve(t, saying("")).Endpoint)
	var load sync.WaitGroup
	var busy atomic.Int32
	for range 4 {
		w := r.dial()
		load.Go(func() {
			for first := true; ; first = false {
				res, err := http.ReadResponse(w.send("POST /orders HTTP/1.1\nHost: localhost\n\n").in, nil)
				if err != nil {
					t.Errorf("a request was lost: %v", err)
					return
				}
				res.Body.Close()
				if res.Close {
					return
				}
				if first {
					busy.Add(1)
				}
			}
		})
	}
	zktest.Eventually(t, "all clients are busy", func() bool { return busy.Load() == 4 })
	r.Shutdown(t.Context(), testTimeout)
	load.Wait()
}

func TestEndOfRunCutsWhatIsOpen(t *testing.T) {
	t.Parallel()
	r := start(t)
	var arrived atomic.Int32
	r.publish("orders", serveRaw(t, func(w *rawConn) {
		switch req, err := http.ReadRequest(w.in); {
		case err != nil:
		case req.Header.Get("Upgrade") != "":
			w.send("HTTP/1.1 101 OK\nConnection: Upgrade\nUpgrade: x\n\n")
		case req.Method == http.MethodGet:
			w.send("HTTP/1.0 200 OK\n\nendless")
		}
		arrived.Add(1)
		_, _ = w.rest()
	}))
	begun := []*rawConn{r.dial().send(getOrders), r.dial().send("GET /orders HTTP/1.0\n\n")}
	for _, w := range begun {
		_, err := w.in.Peek(1)
		must(t, err)
	}
	unanswered := []*rawConn{
		r.dial().send("POST /orders HTTP/1.1\nHost: localhost\n\n"),
		r.dial().send("POST /orders HTTP/1.1\nHost: localhost\nContent-Length: 99999\n\n"),
	}
	r.dial().send("GET /orders HTTP/1.1\nHost: localhost\nConnection: Upgrade\nUpgrade: x\n\n")
	r.dial().send("CONNECT orders.zk.local:1 HTTP/1.0\n\nPOST / HTTP/1.0\n\n")
	zktest.Eventually(t, "all are open", func() bool { return arrived.Load() == 6 })

	expired, cancel := context.WithCancel(t.Context())
	cancel()
	r.Shutdown(expired, testTimeout)
	r.stop()
	for i, w := range begun {
		if got := w.reply(); got.err == nil || os.IsTimeout(got.err) {
			t.Errorf("request %d ended as %+v", i, got)
		}
	}
	for _, w := range unanswered { // a client that gets no byte may send its POST again
		w.reply().isProxyError(t, 502, "upstream-failed", "stopped")
	}
	if n := r.metric("connections"); n != 0 {
		t.Errorf("%v connections are left", n)
	}
}

func TestMetricsAndTraffic(t *testing.T) {
	t.Parallel()
	r := start(t)
	good, bad := serve(t, saying("ok")).Endpoint, refusing(t)
	r.publish("Orders", good)
	r.publish("down", bad)
	r.get("/orders").is(t, 200, "ok")
	r.get("/http.orders").is(t, 200, "ok")
	r.get("/down")
	series := testutil.CollectAndCount(r.Balancer)
	r.get("/made-up")
	r.get("/made-up.orders")

	r.awaitMetric(2, "requests_total", "Orders", "2xx")
	r.awaitMetric(2, "request_duration_seconds", "Orders")
	r.awaitMetric(1, "requests_total", "down", "5xx")
	r.awaitMetric(1, "errors_total", "down", "upstream-failed")
	r.awaitMetric(1, "ejections_total", "down")
	r.awaitMetric(1, "errors_total", "", "unknown-service")
	if now := testutil.CollectAndCount(r.Balancer); now != series {
		t.Errorf("made-up names took the series from %d to %d", series, now)
	}
	if problems, err := testutil.CollectAndLint(r.Balancer); len(problems) > 0 || err != nil {
		t.Errorf("lint: %v, error %v", problems, err)
	}
	got := r.Traffic()
	if len(got) != 2 || got[0] != (balancer.Traffic{Service: "Orders", Addr: good.Addr, Requests: 2}) || got[1].Failures != 1 {
		t.Errorf("Traffic = %+v", got)
	}
}

func TestAccessLog(t *testing.T) {
	type line struct {
		Client, Method, Host, Path, Service, Instance, Error string
		Status, Bytes, Tries                                 int
	}
	t.Parallel()
	r := start(t, func(o *balancer.Options) { o.AccessLog = slog.Default() })
	orders := serve(t, echoBody).Endpoint
	r.publish("orders", orders, drawnFirst(refusing(t)))
	w := r.dial()
	w.send("PUT /orders/a?token=secret HTTP/1.1\nHost: localhost\nContent-Length: 3\n\nabc").reply().is(t, 200, "abc")
	refused := w.send("GET /nope HTTP/1.1\nHost: localhost\n\n").reply()
	zktest.Eventually(t, "both are logged", func() bool { return strings.Contains(r.logged.String(), "/nope") })

	var got []line
	for text := range strings.Lines(r.logged.String()) {
		var l line
		must(t, json.Unmarshal([]byte(text), &l))
		if l.Host == "localhost" {
			got = append(got, l)
		}
	}
	client := w.LocalAddr().String()
	want := []line{
		{client, "PUT", "localhost", "/orders/a", "orders", orders.Addr.String(), "", 200, 3, 2},
		{client, "GET", "localhost", "/nope", "", "", "unknown-service", 404, len(refused.body), 0},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
