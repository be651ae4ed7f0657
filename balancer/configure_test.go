package balancer_test

import (
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestRemovedPortFinishesWhatItHasOpen(t *testing.T) {
	t.Parallel()
	r, port := startTCP(t, "db")
	r.publish("db", serveRaw(t, func(w *rawConn) { w.send("hello ").send(digest(w.in)) }))
	tunnel := r.dialPort(port)
	expectRead(t, tunnel.in, "hello ")
	r.reconfigure(func(o *balancer.Options) { o.Upstreams = nil })
	if conn, err := net.Dial("tcp", port.String()); err == nil {
		conn.Close()
		t.Error("the port is still open")
	}
	must(t, tunnel.send("abc").CloseWrite())
	expectRead(t, tunnel.in, "3 bytes")
}

func TestPortLeadsToAnotherService(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	leadTo := func(service string) func(*balancer.Options) {
		return func(o *balancer.Options) { o.Upstreams = []balancer.Upstream{{Service: service, Listen: port}} }
	}
	r := start(t, leadTo("a"))
	r.publish("a", serve(t, saying("a")).Endpoint)
	r.publish("b", serve(t, saying("b")).Endpoint)
	const get = "GET / HTTP/1.1\nHost: localhost\n\n"
	before := r.dialPort(port)
	before.send(get).reply().is(t, 200, "a")
	r.reconfigure(leadTo("a.zk.local"))
	before.send(get).reply().is(t, 200, "a")

	r.reconfigure(leadTo("b"))
	r.dialPort(port).send(get).reply().is(t, 200, "b")
	before.send(get).reply().is(t, 200, "a")
	if rest, err := before.rest(); rest != "" || err != nil {
		t.Errorf("the earlier connection got %q, error %v", rest, err)
	}
}

func TestShutdownServesNewClientsWhileItWaits(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serve(t, saying("new")).Endpoint)
	r.publish("db", serveRaw(t, func(w *rawConn) { w.send(digest(w.in)) }))
	tunnel := r.dial().send("CONNECT db.zk.local:1 HTTP/1.0\n\n")
	expectRead(t, tunnel.in, "HTTP/1.1 200 OK\r\n\r\n")
	done := make(chan struct{})
	go func() {
		r.Shutdown(t.Context(), testTimeout)
		close(done)
	}()
	zktest.Eventually(t, "a new client is served, and told to close", func() bool {
		res, err := http.ReadResponse(r.dial().send("POST /orders HTTP/1.1\nHost: localhost\n\n").in, nil)
		must(t, err)
		res.Body.Close()
		return res.StatusCode == http.StatusOK && res.Close
	})
	must(t, tunnel.Close())
	await(t, "Shutdown returns", done)
}

func TestShutdownFinishesRequestsThatBeginWhileItWaits(t *testing.T) {
	t.Parallel()
	r := start(t)
	arrived := make(chan chan struct{})
	r.publish("orders", serve(t, func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodPost {
			finish := make(chan struct{})
			arrived <- finish
			hold(req, finish)
		}
		saying("done")(w, req)
	}).Endpoint)
	begin := func() (end func()) {
		conn := r.dial().send("POST /orders HTTP/1.1\nHost: localhost\n\n")
		finish := await(t, "the request arrives", arrived)
		return func() {
			close(finish)
			conn.reply().is(t, 200, "done")
			conn.Close()
		}
	}
	done := make(chan struct{})
	outlastLateTimeout := func() {
		select {
		case <-done:
			t.Fatal("Shutdown has returned with a request open")
		case <-time.After(1500 * time.Millisecond):
		}
	}

	endFirst := begin()
	go func() {
		r.Shutdown(t.Context(), testTimeout)
		close(done)
	}()
	zktest.Eventually(t, "the shutdown has begun", func() bool {
		conn := r.dial().send(getOrders)
		defer conn.Close()
		res := conn.head()
		defer res.Body.Close()
		return res.Close
	})
	endSecond := begin()
	endFirst()
	outlastLateTimeout()
	endThird := begin() // the port is still open
	endSecond()
	zktest.Eventually(t, "the port is closed", func() bool { return !r.Addr().IsValid() })
	outlastLateTimeout()
	endThird()
	await(t, "Shutdown returns", done)
}
