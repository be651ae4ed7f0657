package balancer_test

import (
	gocmp "cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

const getOrders = "GET / HTTP/1.1\nHost: orders.zk.local\n\n"

// recording publishes an instance of "orders" that hands over each request it gets.
func recording(t *testing.T, r *rig) <-chan *http.Request {
	got := make(chan *http.Request, 1)
	r.publish("orders", serveRaw(t, func(w *wire) {
		for req := w.request(); req != nil; req = w.request() {
			got <- req
			w.send("HTTP/1.1 204 No Content\n\n")
		}
	}))
	return got
}

func TestTargetArrivesAsSent(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
		r.publish("orders", serve(t, echoTarget).Endpoint)
		for _, target := range []string{
			"/a?x=1;y=2", "/a?x=%zz&y=%", "/a?", "/a??", "/a?b=2&a=1&b=1",
			"/a/../b/./c", "//a//b", "//a%2Fb", "/a%2Fb%2fc", "/%7Euser", "/a;v=1/b", "/a+b%20c",
			"/a|b{c}^`", `/a"b\c`, "/café?q=é", "/%ff%00", "/a#b",
		} {
			r.dial().send("GET "+target+" HTTP/1.1\nHost: orders.zk.local\n\n").reply().is(t, 200, target)
			r.dial().send("GET /orders"+target+" HTTP/1.1\nHost: localhost\n\n").reply().is(t, 200, target)
		}
	})
}

var ownName = regexp.MustCompile(`zksidecar-[0-9a-f]{8}`)

func TestRequestHeaders(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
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
	})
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
		"a folded field":              {sent: "HTTP/1.1 204 OK\nX-Long: a\n b\n\n", status: 204, header: http.Header{"X-Long": {"a b"}}},
		"a huge field":                {sent: "HTTP/1.1 204 OK\nX-Long: " + long + "\n\n", status: 204, header: http.Header{"X-Long": {long}}},
		"a huge chunk":                {sent: chunked + fmt.Sprintf("%x\n%s\n0\n\n", len(long), long), status: 200, body: long},
	}
	onBothPaths(t, func(t *testing.T, r *rig) {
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
	})
}

func TestMalformedResponseIsABadGateway(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
		for _, sent := range []string{
			"SSH-2.0-OpenSSH\n",
			"HTTP/1.1 200 OK\nContent-Len",
			"HTTP/1.1 099 Odd\n\n",
			"HTTP/1.1 200 OK\nContent-Length: 1\nContent-Length: 2\n\nab",
			"HTTP/1.1 200 OK\nContent-Length: -1\n\n",
			"HTTP/1.1 200 OK\nTransfer-Encoding: gzip\n\n",
			"HTTP/1.1 101 Unasked\nConnection: Upgrade\nUpgrade: websocket\n\n",
			"HTTP/1.1 200 OK\nX: " + strings.Repeat("v", 2<<20) + "\n\n",
		} {
			r.publish("orders", answering(t, sent))
			r.dial().send(getOrders).reply().isRefusal(t, 502, "upstream-failed", "")
		}
	})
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
	onBothPaths(t, func(t *testing.T, r *rig) {
		for _, sent := range cuts {
			r.publish("orders", answering(t, sent))
			for _, request := range []string{getOrders, "GET /orders HTTP/1.0\n\n"} {
				if got := r.dial().send(request).reply(); got.err == nil || os.IsTimeout(got.err) {
					t.Errorf("%.80q came through as %d %.20q, error %v", sent, got.status, got.body, got.err)
				}
			}
		}
		r.awaitMetric(float64(2*len(cuts)), "errors_total", "orders", "cut-response")
	})
}

func TestMalformedRequestGoesNowhere(t *testing.T) {
	const post = "POST / HTTP/1.1\nHost: orders.zk.local\n"
	onBothPaths(t, func(t *testing.T, r *rig) {
		orders := serve(t, saying("reached"))
		r.publish("orders", orders.Endpoint)
		for sent, status := range map[string]int{
			post + "Content-Length : 0\n\n":                      400,
			post + "Content-Length: 1\nContent-Length: 2\n\nab":  400,
			post + "Content-Length: +1\n\na":                     400,
			post + "Host: other.zk.local\n\n":                    400,
			post + "X: a\x00b\n\n":                               400,
			post + "X: a\rContent-Length: 1\n\n":                 400,
			post + "Transfer-Encoding: gzip\n\n":                 501,
			post + "X: " + strings.Repeat("v", 100<<10) + "\n\n": 431,
			"GET /orders HTTP/1.1\n\n":                           400,
			"GET /100% HTTP/1.1\nHost: orders.zk.local\n\n":      400,
			"GET /a b HTTP/1.1\nHost: orders.zk.local\n\n":       400,
			"\x16\x03\x01 not HTTP\n":                            400,
		} {
			if got := r.dial().send(sent).reply(); got.status != status {
				t.Errorf("%.80q: got %d (error %v), want %d", sent, got.status, got.err, status)
			}
		}
		if n := orders.opened.Load(); n != 0 {
			t.Errorf("%d reached the instance", n)
		}
		r.dial().send(post+"Transfer-Encoding: chunked\n\nzz\n").reply().isRefusal(t, 400, "bad-request", "body")
		if r.traffic(orders.Endpoint).Failures != 0 {
			t.Error("the instance was blamed for a client's bad body")
		}
	})
}

func TestHTTP10(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
		r.publish("orders", answering(t, "HTTP/1.1 103 Early Hints\n\nHTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n2\nok\n0\n\n"))
		got, err := r.dial().send("GET /orders HTTP/1.0\n\n").rest()
		if err != nil || got != "HTTP/1.0 200 OK\r\n\r\nok" {
			t.Errorf("got %q, error %v", got, err)
		}
	})
}

func TestPipelinedRequestsKeepTheirOrder(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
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
	})
}

func TestEmptyLineAfterABodyIsIgnored(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
		r.publish("orders", serve(t, echoBody).Endpoint)
		const post = "POST /orders HTTP/1.1\nHost: localhost\nContent-Length: 1\n\n"
		w := r.dial()
		w.send(post+"a\n").reply().is(t, 200, "a")
		w.send(post+"b").reply().is(t, 200, "b")
		w.send("\n"+post+"c").reply().is(t, 200, "c")
	})
}

func TestSurplusBytesReachNoOtherRequest(t *testing.T) {
	const ok, planted = "HTTP/1.1 200 OK\nContent-Length: 2\n\nok", "HTTP/1.1 200 OK\nContent-Length: 7\n\nplanted"
	onBothPaths(t, func(t *testing.T, r *rig) {
		dropped := make(chan struct{}, 3)
		r.publish("orders", serveRaw(t, func(w *wire) {
			if w.request() != nil {
				_, _ = w.send(ok + planted).rest()
				dropped <- struct{}{}
			}
		}))
		for range cap(dropped) {
			r.get("/orders").is(t, 200, "ok")
			await(t, "the connection is dropped", dropped)
		}
	})
}

// Whatever a request holds, an instance cannot tell which path it took.
func TestPathsAgree(t *testing.T) {
	t.Parallel()
	r := start(t)
	got := recording(t, r)
	field := rapid.Custom(func(t *rapid.T) string {
		name := rapid.SampledFrom([]string{"Accept", "cookie", "X-a", "VIA", "x-forwarded-for", "Keep-Alive", "Connection", "Forwarded", "Proxy-Connection"})
		value := rapid.OneOf(rapid.StringMatching(`[ \t]?[!-~é]{0,6}[ \t]?`), rapid.SampledFrom([]string{"close", "Keep-Alive", "x-a"}))
		return name.Draw(t, "name") + ":" + value.Draw(t, "value") + "\n"
	})
	rapid.Check(t, func(rt *rapid.T) {
		body := rapid.StringMatching(`[a-z]{1,9}`).Draw(rt, "body")
		request := fmt.Sprintf("%s /orders%s HTTP/1.1\nHost: localhost\n%sContent-Length: %d\n\n%s",
			rapid.SampledFrom([]string{"GET", "POST", "PURGE"}).Draw(rt, "method"),
			rapid.StringMatching(`(/([a-c.;:@+*|]|%2[fF0]){0,3}){0,3}(\?[!-~]{0,6})?`).Draw(rt, "target"),
			strings.Join(rapid.SliceOfN(field, 0, 5).Draw(rt, "fields"), ""), len(body), body)
		var seen [2]string
		for i := range seen {
			r.general = i == 1
			w := r.dial().send(request)
			w.reply().is(t, 204, "")
			w.Close()
			req := await(t, "request", got)
			arrived, _ := io.ReadAll(req.Body)
			seen[i] = fmt.Sprintf("%s %s %s %q %s", req.Method, req.RequestURI, req.Host, req.Header, arrived)
		}
		if seen[0] != seen[1] {
			rt.Fatalf("fast:    %s\ngeneral: %s", seen[0], seen[1])
		}
	})
}

func TestPlainTrafficStaysOnTheFastPath(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
		r.publish("orders", serve(t, echoBody).Endpoint)
		r.publish("old", answering(t, "HTTP/1.0 200 OK\n\nold"))
		long := strings.Repeat("x", 9000) // which net/http echoes in chunks
		w := r.dial()
		w.send(getOrders).reply().is(t, 200, "")
		w.send("POST /orders HTTP/1.1\nHost: localhost\nContent-Length: 9000\n\n"+long).reply().is(t, 200, long)
		w.send("GET /old HTTP/1.1\nHost: localhost\n\n").reply().is(t, 200, "old")
		w.send("GET /nope HTTP/1.1\nHost: localhost\n\n").reply().isRefusal(t, 404, "unknown-service", "")
		if handed := r.metric("handovers_total") > 0; handed != r.general {
			t.Errorf("handed to net/http: %v", handed)
		}
	})
}

func TestConnectionReturnsToTheFastPathAfterAnUpload(t *testing.T) {
	t.Parallel()
	const upload = "POST /reply HTTP/1.1\nHost: localhost\nTransfer-Encoding: chunked\n\n1\na\n0\n\n"
	const chunks = "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n2\nok\n0\n"
	for _, c := range []struct {
		response  string
		status    int
		body, sum string
		handovers float64
	}{
		{"HTTP/1.1 200 OK\nContent-Length: 2\n\nok", 200, "ok", "", 2},
		{"HTTP/1.1 200 OK\nContent-Length: 0\n\n", 200, "", "", 2},
		{"HTTP/1.1 204 No Content\n\n", 204, "", "", 2},
		{"HTTP/1.0 200 OK\n\n", 200, "", "", 2},
		{chunks + "\n", 200, "ok", "", 2},
		{chunks + "Sum: 1\n\n", 200, "ok", "1", 1}, // net/http has yet to write the trailer
	} {
		r := start(t)
		r.publish("orders", serve(t, saying("next")).Endpoint)
		w := r.dial()
		for range 2 {
			r.publish("reply", answering(t, c.response))
			got := w.send(upload).reply()
			if got.is(t, c.status, c.body); got.trailer.Get("Sum") != c.sum {
				t.Errorf("%q: trailer %v", c.response, got.trailer)
			}
			w.send(getOrders).reply().is(t, 200, "next")
		}
		if n := r.metric("handovers_total"); n != c.handovers {
			t.Errorf("%q: %v handovers, want %v", c.response, n, c.handovers)
		}
	}
}
