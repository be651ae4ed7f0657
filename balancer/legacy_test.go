package balancer_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

func TestCaseOrderAndReasonSurviveAtAnySize(t *testing.T) {
	t.Parallel()
	r := start(t)
	for _, size := range []int{1, 100_000} {
		for _, framed := range [][2]string{
			{fmt.Sprint("content-length: ", size), strings.Repeat("x", size)},
			{"transfer-encoding: chunked", fmt.Sprintf("%x\n%s\n0\n\n", size, strings.Repeat("x", size))},
		} {
			fields := "z: 1\nSOAPAction: \"a\"\n" + framed[0] + "\nUser-Agent: a\nPragma: no-cache\nUser-Agent: b\n"
			request, response := "POST / HTTP/1.1\nhOST: orders.zk.local\n"+fields, "HTTP/1.1 200 Alles gut\n"+fields+"\n"
			heads := make(chan string, 1)
			r.publish("orders", serveRaw(t, func(w *rawConn) {
				heads <- w.rawHead()
				_, _ = w.in.Discard(size)
				_, _ = w.send(response + framed[1]).rest()
			}))
			got := r.dial().send(request + "\n" + framed[1]).rawHead()
			got = strings.Replace(got, "Connection: close\n", "", 1)
			if got != response {
				t.Errorf("the client got\n%s\nwant\n%s", got, response)
			}
			if got, want := ownName.ReplaceAllString(<-heads, "us"), request+"X-Forwarded-For: 127.0.0.1\nVia: 1.1 us\n\n"; got != want {
				t.Errorf("the instance got\n%s\nwant\n%s", got, want)
			}
		}
	}
}

// curl sends a request again if a connection that it has used before ends without a byte.
func TestBrokenResponseIsPassedOnAsFarAsItCame(t *testing.T) {
	t.Parallel()
	r := start(t)
	const chunked = "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n"
	for response, want := range map[string]string{
		"HTTP/1.1 200 OK\nContent-Length: 100\n\nhello": "hello",
		"HTTP/1.1 200 OK\nContent-Length: 100\n\n":      "",
		chunked + "5\nhello\nnonsense\n":                "hello",
		chunked + "nonsense\n":                          "",
	} {
		r.publish("orders", answering(t, response))
		for _, request := range []string{
			"POST /orders HTTP/1.1\nHost: localhost\nTransfer-Encoding: chunked\n\n1\na\n0\n\n",
			"POST /orders HTTP/1.1\nHost: localhost\nContent-Length: 100000\n\n" + strings.Repeat("x", 100_000),
			"POST /orders HTTP/1.0\n\n",
		} {
			if got := r.dial().send(request).reply(); got.status != 200 || got.body != want || got.err == nil {
				t.Errorf("%.30q and %q: got %+v", request, response, got)
			}
		}
	}
}

func TestHalfClosedClientGetsItsResponse(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("patient", serveRaw(t, func(w *rawConn) {
		body, _ := io.ReadAll(w.request().Body)
		_, err := w.rest() // it answers only when the half-close has reached it
		w.send(fmt.Sprintf("HTTP/1.0 200 OK\n\n%d %v", len(body), err))
	}))
	r.publish("leaving", serveRaw(t, func(w *rawConn) { _, _ = w.rest() }))
	halfClosed := func(request string) reply {
		w := r.dial().send(request)
		must(t, w.CloseWrite())
		return w.reply()
	}
	halfClosed("GET /patient HTTP/1.0\n\n").is(t, 200, "0 <nil>")
	halfClosed("PUT /patient HTTP/1.1\nHost: localhost\nContent-Length: 300000\n\n"+strings.Repeat("x", 300_000)).is(t, 200, "300000 <nil>")
	halfClosed("GET /leaving HTTP/1.0\n\n").isProxyError(t, 502, "upstream-failed", "closed its side")
	r.awaitMetric(1, "requests_total", "leaving", "aborted")
}

func TestPrefixIsPutBack(t *testing.T) {
	t.Parallel()
	r := start(t)
	const usual, bare = "/orders/x HTTP/1.1\nHost: localhost:1\n", "/orders HTTP/1.1\nHost: localhost:1\n"
	const nested = usual + "X-Forwarded-Prefix: /api\n"
	for _, c := range []struct{ request, sent, want string }{
		{usual, "Location: /account/", "Location: /orders/account/"},
		{usual, "Location: /", "Location: /orders/"},
		{usual, "Location: /orders-old?a=b", "Location: /orders/orders-old?a=b"},
		{usual, "Location: http://LOCALHOST:1/a", "Location: http://LOCALHOST:1/orders/a"},
		{usual, "Location: //localhost:1?q", "Location: //localhost:1/orders?q"},
		{usual, "content-location: /a", "content-location: /orders/a"},
		{usual, "Refresh: 0; url=/a?b=c", "Refresh: 0; url=/orders/a?b=c"},
		{bare, "Location: login?next=/", "Location: /orders/login?next=/"},
		{usual, "Set-Cookie: sid=1; Path=/app; HttpOnly", "Set-Cookie: sid=1; Path=/orders/app; HttpOnly"},
		{usual, "Set-Cookie: path=/a;path=/", "Set-Cookie: path=/a;path=/orders"},
		{nested, "Location: /a", "Location: /api/orders/a"},
		{nested, "Set-Cookie: a=1; Path=/", "Set-Cookie: a=1; Path=/api/orders"},
		{usual + "X-Forwarded-Prefix: //other.invalid\n", "Location: /a", "Location: /orders/a"},
		{usual, "Location: http://localhost:PORT/a", "Location: /orders/a"},
		{usual, "Location: http://127.0.0.1:PORT", "Location: /orders"},
		{usual, "Location: ../login", "Location: /orders/login"},
		{bare, "Refresh: 0; url='/next'", "Refresh: 0; url='/orders/next'"},
		{usual, `Set-Cookie: a=1; Path="/app"`, `Set-Cookie: a=1; Path="/orders/app"`},

		{"/orders/a/b HTTP/1.1\nHost: localhost\n", "Location: ../login", ""},
		{usual, "Location: /orders/account/", ""},
		{usual, "Location: /orders", ""},
		{nested, "Location: /api/orders/a", ""},
		{usual, "Location: login", ""},
		{bare, "Location: ?page=2", ""},
		{bare, "Location: mailto:a@b.invalid", ""},
		{usual, "Location: https://other.invalid/a", ""},
		{usual, "Location: //localhost:12/a", ""},
		{usual, "Set-Cookie: sid=1; Path=/orders/app", ""},
		{usual, "Set-Cookie: __Host-sid=1; Path=/; Secure", ""},
		{usual, "Set-Cookie: sid=1", ""},
		{"/x HTTP/1.1\nHost: orders.zk.local\n", "Location: /a", ""},
	} {
		r.publish("orders", serveRaw(t, func(w *rawConn) {
			_, port, _ := net.SplitHostPort(w.LocalAddr().String())
			w.rawHead()
			w.send("HTTP/1.1 204 OK\n" + strings.Replace(c.sent, "PORT", port, 1) + "\n\n")
		}))
		if c.want == "" {
			c.want = c.sent
		}
		if got := r.dial().send("GET " + c.request + "\n").rawHead(); got != "HTTP/1.1 204 OK\n"+c.want+"\n\n" {
			t.Errorf("%q became %q, want %q", c.sent, got, c.want)
		}
	}
}

func TestHTTP10ClientMayKeepItsConnection(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serve(t, saying("ok")).Endpoint)
	w := r.dial()
	for range 2 {
		got := w.send("GET /orders HTTP/1.0\nConnection: Keep-Alive\n\n").reply()
		got.is(t, 200, "ok")
		if got.header.Get("Connection") != "keep-alive" {
			t.Errorf("header: %v", got.header)
		}
	}
}

func TestResetIsNoticedBehindUnreadInput(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serveRaw(t, func(*rawConn) { <-t.Context().Done() }))
	pipelining, uploading := r.dial().send(getOrders+getOrders), r.dial().send("PUT /orders HTTP/1.1\nHost: localhost\nContent-Length: 999999999\n\n")
	must(t, uploading.SetWriteDeadline(time.Now().Add(time.Second)))
	_, _ = io.Copy(uploading, noise(999999999)) // until the buffers are full
	r.awaitMetric(2, "open_requests")
	for _, w := range []*rawConn{pipelining, uploading} {
		must(t, w.SetLinger(0))
		w.Close()
	}
	r.awaitMetric(0, "connections")
}

func TestInstanceThatAcceptsEarlyGetsTheWholeBody(t *testing.T) {
	t.Parallel()
	r := start(t)
	const accepted, size = "HTTP/1.1 202 Accepted\nContent-Length: 0\n\n", 1 << 20
	bodies := make(chan string, 1)
	r.publish("reading", serveRaw(t, func(w *rawConn) {
		w.rawHead()
		bodies <- digest(io.LimitReader(w.send(accepted).in, size))
	}))
	r.publish("closing", serveRaw(t, func(w *rawConn) {
		w.rawHead()
		w.send(accepted)
	}))
	r.publish("orders", serve(t, saying("next")).Endpoint)
	w := r.dial()
	for _, service := range []string{"reading", "closing"} {
		w.send(fmt.Sprintf("PUT /%s HTTP/1.1\nHost: localhost\nContent-Length: %d\n\n", service, size)).reply().is(t, 202, "")
		_, err := io.Copy(w, noise(size))
		must(t, err)
		w.send(getOrders).reply().is(t, 200, "next")
	}
	if got, want := await(t, "the body", bodies), digest(noise(size)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
