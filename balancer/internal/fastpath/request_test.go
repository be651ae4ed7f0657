package fastpath

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"
)

func withCRLF(text string) string { return strings.ReplaceAll(text, "\n", crlf) }

const (
	get  = "GET / HTTP/1.1\nHost: a\n"
	post = "POST / HTTP/1.1\nHost: a\n"
)

// What real clients send must stay plain, or they would all be slower unnoticed.
var plainRequests = []string{
	get + "\n",
	"GET /a%20b;c?d=%zz&e={f} HTTP/1.1\nHost: [::1]:8054\nUser-Agent: curl/7.88.1\nAccept: */*\n\n",
	"GET http://orders.zk.local:80/a HTTP/1.1\nHost: orders.zk.local:80\nProxy-Connection: Keep-Alive\n\n",
	get + "Accept-Encoding: identity\nConnection: close\n\n",
	get + "Connection: Upgrade, HTTP2-Settings\nContent-Length: 0\nHTTP2-Settings: AAEAAEAA\nUpgrade: h2c\n\n",
	post + "content-length:\t3 \nconnection: keep-alive\nX-Forwarded-For: 192.0.2.1\nVia: 1.0 edge\nPragma: no-cache\n\nabc",
}

var unusualRequests = []string{
	"GET / HTTP/1.0\nHost: a\n\n", "GET / HTTP/1.1\n\n", "get / HTTP/1.1\nHost: a\n\n", "\n" + get + "\n",
	"OPTIONS * HTTP/1.1\nHost: a\n\n", "CONNECT a:1 HTTP/1.1\nHost: a\n\n", "PRI * HTTP/2.0\n\nSM\n\n",
	"GET /% HTTP/1.1\nHost: a\n\n", "GET http://b/ HTTP/1.1\nHost: a\n\n", "GET http://u@a/ HTTP/1.1\nHost: a\n\n", "\x16\x03\x01",
	get + "Host: a\n\n", get + "X: a\n b\n\n", get + "X : a\n\n", get + "X: a\rb\n\n", get + ": a\n\n",
	get + "Connection: X\nX: a\n\n", get + "Connection: \u212aeep-alive\n\n", get + "HTTP2-Settings: a\n\n",
	get + "Connection: Upgrade\nUpgrade: websocket\n\n", get + "TE: trailers\n\n",
	post + "Transfer-Encoding: chunked\n\n0\n\n", post + "Expect: 100-continue\nContent-Length: 1\n\n",
	post + "Content-Length: 1\nContent-Length: 1\n\na", post + "Content-Length: +1\n\na", post + "Content-Length: 01\n\na",
	post + "Content-Length: 32768\n\n", post + "Content-Length: 18446744073709551617\n\na",
}

func TestWhichRequestsArePlain(t *testing.T) {
	var r Request
	for _, text := range plainRequests {
		text = withCRLF(text)
		if size, err := r.parse(text + "GET"); size != len(text) || err != nil {
			t.Errorf("%q: size %d, error %v", text, size, err)
		}
		for n := 1; n < len(text); n++ {
			if _, err := r.parse(text[:n]); !errors.Is(err, errIncomplete) {
				t.Errorf("%q: error %v, want it incomplete", text[:n], err)
			}
		}
	}
	for _, text := range unusualRequests {
		if _, err := r.parse(withCRLF(text)); !errors.Is(err, ErrUnusual) {
			t.Errorf("%q: error %v, want it unusual", text, err)
		}
	}
}

func TestEveryByteInEveryPlaceOfAValue(t *testing.T) {
	for _, filler := range []string{" ", "\t", "~", "\x80", "\xff"} {
		for b := range 256 {
			for place := range 20 {
				value := []byte(strings.Repeat(filler, 20))
				value[place] = byte(b)
				if got := isText(string(value)); got != httpguts.ValidHeaderFieldValue(string(value)) {
					t.Fatalf("isText(%q) = %v", value, got)
				}
			}
		}
	}
}

// libraryRequest is net/http's reading of the request at the start of some bytes.
type libraryRequest struct {
	Method, Host, Target, Body string
	Header                     http.Header
	Proxied, Close             bool
	Size                       int
}

func readByLibrary(t *testing.T, text string) libraryRequest {
	source := strings.NewReader(text)
	in := bufio.NewReader(source)
	req, err := http.ReadRequest(in)
	if err != nil {
		t.Fatalf("net/http refuses %q: %v", text, err)
	}
	body, err := io.ReadAll(req.Body)
	// The server checks these after ReadRequest.
	valid := err == nil && req.Proto == "HTTP/1.1" && httpguts.ValidHostHeader(req.Host)
	for name, values := range req.Header {
		valid = valid && httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(strings.Join(values, ""))
	}
	if !valid {
		t.Fatalf("net/http's server refuses %q (body: %v)", text, err)
	}
	return libraryRequest{
		req.Method, req.Host, req.URL.RequestURI(), string(body), req.Header,
		req.URL.IsAbs(), req.Close, len(text) - source.Len() - in.Buffered(),
	}
}

// dropHopByHop is RFC 9110's rule, written apart from the code under test.
func dropHopByHop(header http.Header) {
	for name := range header {
		if name != "Connection" && httpguts.HeaderValuesContainsToken(header["Connection"], name) {
			delete(header, name)
		}
	}
	for name := range strings.FieldsSeq("Connection Keep-Alive Proxy-Connection Proxy-Authenticate Proxy-Authorization Te Trailer Transfer-Encoding Upgrade") {
		delete(header, name)
	}
}

// A plain request means the same to net/http, and so does what is sent on.
func FuzzRequest(f *testing.F) {
	for _, text := range append(plainRequests, unusualRequests...) {
		f.Add(withCRLF(text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		var r Request
		size, err := r.parse(text)
		if err != nil {
			return
		}
		want := readByLibrary(t, text)
		got := libraryRequest{r.Method, r.Host, r.Target, r.Body, want.Header, r.Proxied, r.Close, size}
		if !reflect.DeepEqual(got, want) || r.Via != want.Header.Get("Via") {
			t.Fatalf("we read %+v\nnet/http %+v", got, want)
		}

		forwarded := string(r.appendTo(nil, Edits{Target: r.Target, Prefix: "/p", Client: "ip", Via: "us"}))
		dropHopByHop(want.Header)
		want.Header.Set("X-Forwarded-For", strings.Join(append(want.Header["X-Forwarded-For"], "ip"), ", "))
		want.Header.Set("Via", strings.Join(append(want.Header["Via"], "1.1 us"), ", "))
		want.Header.Set("X-Forwarded-Prefix", "/p")
		want.Proxied, want.Close, want.Size = false, false, len(forwarded)
		if got := readByLibrary(t, forwarded); !reflect.DeepEqual(got, want) {
			t.Fatalf("the instance reads %+v\nwant %+v", got, want)
		}
	})
}
