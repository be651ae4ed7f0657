package balancer_test

import (
	gocmp "cmp"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

const getOrders = "GET / HTTP/1.1\nHost: orders.zk.local\n\n"

// recording publishes an instance of "orders" that hands over each request it gets.
func recording(t *testing.T, r *rig) <-chan *http.Request {
	got := make(chan *http.Request, 1)
	r.publish("orders", serveRaw(t, func(w *rawConn) {
		for req := w.request(); req != nil; req = w.request() {
			got <- req
			w.send("HTTP/1.1 204 No Content\n\n")
		}
	}))
	return got
}

// echoingTarget takes targets that net/http would refuse.
func echoingTarget(t *testing.T) catalog.Endpoint {
	return serveRaw(t, func(w *rawConn) { w.send("HTTP/1.0 200 OK\n\n" + strings.Fields(w.rawHead())[1]) })
}

func TestTargetArrivesAsSent(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", echoingTarget(t))
	for _, target := range []string{
		"/a?x=1;y=2", "/a?x=%zz&y=%", "/a?", "/a??", "/a?b=2&a=1&b=1",
		"/a/../b/./c", "//a//b", "//a%2Fb", "/a%2Fb%2fc", "/%7Euser", "/a;v=1/b", "/a+b%20c",
		"/a|b{c}^`", `/a"b\c`, "/café?q=é", "/%ff%00", "/a#b", "/sale/50%", "/%zz", "//a|b",
	} {
		r.dial().send("GET "+target+" HTTP/1.1\nHost: orders.zk.local\n\n").reply().is(t, 200, target)
		r.dial().send("GET /orders"+target+" HTTP/1.1\nHost: localhost\n\n").reply().is(t, 200, target)
	}
}

var ownName = regexp.MustCompile(`zksidecar-[0-9a-f]{8}`)

func TestRequestHeaders(t *testing.T) {
	t.Parallel()
	r := start(t)
	got := recording(t, r)
	for name, c := range map[string]struct {
		sent string
		want http.Header
	}{
		"nothing is added": {"", http.Header{}},
		"end-to-end fields stay": {
			"cookie: a=1\nCookie: b=2\nAccept-Encoding: br\nUser-Agent: test\nX-Empty:\nX_Odd.Name: caf\xe9\n",
			http.Header{"Cookie": {"a=1", "b=2"}, "Accept-Encoding": {"br"}, "User-Agent": {"test"}, "X-Empty": {""}, "X_odd.name": {"caf\xe9"}},
		},
		"an outer proxy's fields stay": {
			"Forwarded: for=x\nX-Forwarded-Proto: https\nX-Forwarded-Host: shop\nX-Forwarded-For: 192.0.2.1\nVia: 1.0 edge\n",
			http.Header{
				"Forwarded": {"for=x"}, "X-Forwarded-Proto": {"https"}, "X-Forwarded-Host": {"shop"},
				"X-Forwarded-For": {"192.0.2.1, 127.0.0.1"}, "Via": {"1.0 edge, 1.1 us"},
			},
		},
		"lists on several lines": {
			"X-Forwarded-For: 192.0.2.1\nX-Forwarded-For: 192.0.2.2\n",
			http.Header{"X-Forwarded-For": {"192.0.2.1, 192.0.2.2, 127.0.0.1"}},
		},
		"hop-by-hop fields go":      {"Connection: keep-alive\nKeep-Alive: 5\nProxy-Connection: x\nProxy-Authorization: secret\n", http.Header{}},
		"fields that are named go":  {"Connection: X-Hop, x-forwarded-host\nX-Hop: 1\nX-Forwarded-Host: shop\n", http.Header{}},
		"the client's close is its": {"Connection: close\n", http.Header{}},
		"an offer of h2c goes":      {"Connection: Upgrade, HTTP2-Settings\nUpgrade: h2c\nHTTP2-Settings: AAEAAEAA\n", http.Header{}},
		"TE keeps only trailers":    {"TE: gzip, trailers\n", http.Header{"Te": {"trailers"}}},
	} {
		r.dial().send("GET / HTTP/1.1\nHost: orders.zk.local\n"+c.sent+"\n").reply().is(t, 204, "")
		header := await(t, "request", got).Header
		header.Set("Via", ownName.ReplaceAllString(header.Get("Via"), "us"))
		want := http.Header{"X-Forwarded-For": {"127.0.0.1"}, "Via": {"1.1 us"}}
		maps.Copy(want, c.want)
		if diff := cmp.Diff(want, header); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestResponses(t *testing.T) {
	const chunked = "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n"
	long := strings.Repeat("v", 100<<10)
	cases := map[string]struct {
		method, sent    string
		status          int
		header, trailer http.Header
		body            string
	}{
		"nothing is added or sniffed": {sent: "HTTP/1.1 200 OK\nContent-Length: 6\n\n<html>", status: 200, header: http.Header{"Content-Length": {"6"}}, body: "<html>"},
		"an instance's own 5xx":       {sent: "HTTP/1.1 503 Busy\nContent-Length: 0\nSet-Cookie: a\nSet-Cookie: b\n\n", status: 503, header: http.Header{"Content-Length": {"0"}, "Set-Cookie": {"a", "b"}}},
		"redirects are not followed":  {sent: "HTTP/1.1 302\nLocation: /x\nContent-Length: 0\n\n", status: 302, header: http.Header{"Content-Length": {"0"}, "Location": {"/x"}}},
		"gzip is left alone":          {sent: chunked[:len(chunked)-1] + "Content-Encoding: gzip\n\n1\nx\n0\n\n", status: 200, header: http.Header{"Content-Encoding": {"gzip"}}, body: "x"},
		"hop-by-hop fields go":        {sent: "HTTP/1.1 204 OK\nConnection: close\nKeep-Alive: timeout=5\n\n", status: 204},
		"fields that are named go":    {sent: "HTTP/1.1 204 OK\nConnection: X-Hop\nX-Hop: 1\n\n", status: 204},
		"HEAD has no body":            {method: "HEAD", sent: "HTTP/1.1 200 OK\nContent-Length: 99\n\n", status: 200, header: http.Header{"Content-Length": {"99"}}},
		"HEAD of a chunked body":      {method: "HEAD", sent: chunked, status: 200},
		"304 has no body":             {sent: "HTTP/1.1 304 Not Modified\nEtag: x\n\n", status: 304, header: http.Header{"Etag": {"x"}}},
		"no length":                   {sent: "HTTP/1.1 200 OK\n\nto the end", status: 200, body: "to the end"},
		"HTTP/1.0":                    {sent: "HTTP/1.0 200 OK\nContent-Length: 2\n\nok", status: 200, header: http.Header{"Content-Length": {"2"}}, body: "ok"},
		"chunks":                      {sent: chunked + "2\nab\nA\n0123456789\n0\n\n", status: 200, body: "ab0123456789"},
		"chunk extensions":            {sent: chunked + "2\nab\n1;x=y\nc\n0\n\n", status: 200, body: "abc"},
		"chunks beat a length":        {sent: "HTTP/1.1 200 OK\nContent-Length: 1\nTransfer-Encoding: chunked\n\n2\nab\n0\n\n", status: 200, body: "ab"},
		"announced trailers":          {sent: "HTTP/1.1 200 OK\nTrailer: Sum\nTransfer-Encoding: chunked\n\n1\na\n0\nSum: 1\n\n", status: 200, body: "a", trailer: http.Header{"Sum": {"1"}}},
		"unannounced trailers":        {sent: chunked + "1\na\n0\nSum: 1\n\n", status: 200, body: "a", trailer: http.Header{"Sum": {"1"}}},
		"chunked twice":               {sent: "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\nTransfer-Encoding: chunked\n\n2\nab\n0\n\n", status: 200, body: "ab"},
		"a line without a colon":      {sent: "HTTP/1.1 204 OK\nWarning in line 3\nX-A: b\n\n", status: 204, header: http.Header{"X-A": {"b"}}},
		"a space before a colon":      {sent: "HTTP/1.1 200 OK\nX-A : b\nContent-Length : 2\n\nok", status: 200, header: http.Header{"X-A": {"b"}, "Content-Length": {"2"}}, body: "ok"},
		"a control character":         {sent: "HTTP/1.1 204 OK\nX-A: b\rX-B: \xe9\n\n", status: 204, header: http.Header{"X-A": {"b X-B: \xe9"}}},
		"one length twice":            {sent: "HTTP/1.1 200 OK\nContent-Length: 2\nContent-Length: 02\n\nok", status: 200, header: http.Header{"Content-Length": {"2"}}, body: "ok"},
		"426 keeps Upgrade":           {sent: "HTTP/1.1 426 Upgrade\nConnection: Upgrade\nUpgrade: websocket\nContent-Length: 0\n\n", status: 426, header: http.Header{"Upgrade": {"websocket"}, "Connection": {"Upgrade"}, "Content-Length": {"0"}}},
		"a folded field":              {sent: "HTTP/1.1 204 OK\nX-Long: a\n b\n\n", status: 204, header: http.Header{"X-Long": {"a b"}}},
		"a huge field":                {sent: "HTTP/1.1 204 OK\nX-Long: " + long + "\n\n", status: 204, header: http.Header{"X-Long": {long}}},
		"a huge chunk":                {sent: chunked + fmt.Sprintf("%x\n%s\n0\n\n", len(long), long), status: 200, body: long},
	}
	t.Parallel()
	r := start(t)
	w := r.dial() // each response must leave it ready for the next
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			r.publish("orders", answering(t, c.sent))
			method := gocmp.Or(c.method, "GET")
			got := w.send(method + " / HTTP/1.1\nHost: orders.zk.local\n\n").replyTo(method)
			got.is(t, c.status, c.body)
			if diff := cmp.Diff([]http.Header{c.header, c.trailer}, []http.Header{got.header, got.trailer}, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("header and trailer (-want +got):\n%s", diff)
			}
		})
	}
}

func TestMalformedResponseIsABadGateway(t *testing.T) {
	t.Parallel()
	r := start(t)
	for _, sent := range []string{
		"SSH-2.0-OpenSSH\n",
		"HTTP/1.1 200 OK\nContent-Len",
		"HTTP/1.1 099 Odd\n\n",
		"HTTP/1.1 200 OK\nContent-Length: 1\nContent-Length: 2\n\nab",
		"HTTP/1.1 200 OK\nContent-Length: -1\n\n",
		"HTTP/1.1 200 OK\nContent-Length 2\n\nok",
		"HTTP/1.1 200 OK\nTransfer-Encoding: gzip\n\n",
		"HTTP/1.1 101 Unasked\nConnection: Upgrade\nUpgrade: websocket\n\n",
		"HTTP/1.1 200 OK\nX: " + strings.Repeat("v", 2<<20) + "\n\n",
	} {
		r.publish("orders", answering(t, sent))
		r.dial().send(getOrders).reply().isProxyError(t, 502, "upstream-failed", "")
	}
	if n := r.metric("ejections_total"); n != 0 {
		t.Errorf("%v ejections for one unreadable response each", n)
	}
}

func TestCutResponseNeverLooksWhole(t *testing.T) {
	const chunked = "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n"
	big := strings.Repeat("x", 200<<10)
	cuts := []string{
		"HTTP/1.1 200 OK\nContent-Length: 10\n\nhalf",
		"HTTP/1.1 200 OK\nContent-Length: 999999\n\n" + big,
		chunked, chunked + "4\nhalf\n", chunked + "8\nhalf", chunked + "4\nhalf\n0\n",
		chunked + "2\nhalf0\n\n", chunked + "4\nhalf\nzz\n", chunked + "4\nhalf\n0\nSum: 1\n",
	}
	t.Parallel()
	r := start(t)
	for _, sent := range cuts {
		r.publish("orders", answering(t, sent))
		for _, request := range []string{getOrders, "GET /orders HTTP/1.0\n\n"} {
			if got := r.dial().send(request).reply(); got.err == nil || os.IsTimeout(got.err) {
				t.Errorf("%.80q came through as %d %.20q, error %v", sent, got.status, got.body, got.err)
			}
		}
	}
	r.awaitMetric(float64(2*len(cuts)), "errors_total", "orders", "cut-response")
}

func TestMalformedRequestGoesNowhere(t *testing.T) {
	const post = "POST / HTTP/1.1\nHost: orders.zk.local\n"
	t.Parallel()
	r := start(t)
	orders := serve(t, saying("reached"))
	r.publish("orders", orders.Endpoint)
	for sent, status := range map[string]int{
		post + "Content-Length : 0\n\n":                                          400,
		post + "Content-Length: 1\nContent-Length: 2\n\nab":                      400,
		post + "Content-Length: +1\n\na":                                         400,
		post + "Host: other.zk.local\n\n":                                        400,
		post + "X: a\x00b\n\n":                                                   400,
		post + "X: a\rContent-Length: 1\n\n":                                     400,
		post + "Transfer-Encoding: gzip\n\n":                                     501,
		post + "X: " + strings.Repeat("v", 100<<10) + "\n\n":                     431,
		"GET /orders HTTP/1.1\n\n":                                               400,
		"POST /orders HTTP/1.0\nTransfer-Encoding: chunked\n\n1\na\n0\n\n":       400,
		post + "Content-Length: 5\nTransfer-Encoding: chunked\n\n0\n\n":          400,
		post + "Transfer-Encoding: chunked\nTransfer-Encoding: chunked\n\n0\n\n": 501,
		"GET orders.zk.local:80 HTTP/1.1\nHost: orders.zk.local\n\n":             400,
		"GET https://orders.zk.local/ HTTP/1.1\nHost: orders.zk.local\n\n":       400,
		"GET ftp://orders.zk.local/ HTTP/1.1\nHost: orders.zk.local\n\n":         400,
		"GET * HTTP/1.1\nHost: orders.zk.local\n\n":                              400,
		"GET / HTTP/3.0\nHost: orders.zk.local\n\n":                              505,
		"GET /a b HTTP/1.1\nHost: orders.zk.local\n\n":                           400,
		"\x16\x03\x01 not HTTP":                                                  400,
	} {
		if got := r.dial().send(sent).reply(); got.status != status || got.header.Get("Date") == "" {
			t.Errorf("%.80q: got %d (error %v), want %d with a Date", sent, got.status, got.err, status)
		}
	}
	if n := orders.opened.Load(); n != 0 {
		t.Errorf("%d reached the instance", n)
	}
	r.dial().send(post+"Transfer-Encoding: chunked\n\nzz\n").reply().isProxyError(t, 400, "bad-request", "body")
	if r.traffic(orders.Endpoint).Failures != 0 {
		t.Error("the instance was blamed for a client's bad body")
	}
}

func TestHTTP10(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", answering(t, "HTTP/1.1 103 Early Hints\n\nHTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n2\nok\n0\n\n"))
	got, err := r.dial().send("GET /orders HTTP/1.0\n\n").rest()
	if err != nil || got != "HTTP/1.0 200 OK\r\n\r\nok" {
		t.Errorf("got %q, error %v", got, err)
	}
}

func TestPipelinedRequestsKeepTheirOrder(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serve(t, echoBody).Endpoint)
	const post = "POST /orders HTTP/1.1\nHost: localhost\n"
	w := r.dial().send(post + "Content-Length: 1\n\na" + post + "Content-Length: 1\n\nb" + post + "Content-Le")
	w.reply().is(t, 200, "a")
	w.reply().is(t, 200, "b")
	w.send("ngth: 1\n\nc" + post + "Transfer-Encoding: chunked\n\n1\nd\n0\n\n" + post + "Content-Length: 1\nConnection: close\n\ne")
	for _, want := range []string{"c", "d", "e"} {
		w.reply().is(t, 200, want)
	}
	if rest, err := w.rest(); rest != "" || err != nil {
		t.Errorf("after Connection: close came %q, error %v", rest, err)
	}
}

func TestEmptyLineAfterABodyIsIgnored(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serve(t, echoBody).Endpoint)
	const post = "POST /orders HTTP/1.1\nHost: localhost\nContent-Length: 1\n\n"
	w := r.dial()
	w.send(post+"a\n").reply().is(t, 200, "a")
	w.send(post+"b").reply().is(t, 200, "b")
	w.send("\n"+post+"c").reply().is(t, 200, "c")
}

func TestSurplusBytesReachNoOtherRequest(t *testing.T) {
	const ok, planted = "HTTP/1.1 200 OK\nContent-Length: 2\n\nok", "HTTP/1.1 200 OK\nContent-Length: 7\n\nplanted"
	t.Parallel()
	r := start(t)
	dropped := make(chan struct{}, 3)
	r.publish("orders", serveRaw(t, func(w *rawConn) {
		if w.request() != nil {
			_, _ = w.send(ok + planted).rest()
			dropped <- struct{}{}
		}
	}))
	for range cap(dropped) {
		r.get("/orders").is(t, 200, "ok")
		await(t, "the connection is dropped", dropped)
	}
}
