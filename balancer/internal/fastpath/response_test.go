package fastpath

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"
)

const (
	ok      = "HTTP/1.1 200 OK\n"
	chunked = ok + "Transfer-Encoding: chunked\n\n"
)

var plainResponses = []string{
	ok + "Server: nginx\nContent-Length: 2\nConnection: keep-alive\nKeep-Alive: timeout=5\n\nok",
	"HTTP/1.1 404 \nContent-Length: 0\nConnection: close\n\n",
	"HTTP/1.1 204\n\n",
	"HTTP/1.1 304 Not Modified\nContent-Length: 9\n\n",
	chunked + "1\na\n00B\nhello world\n0\n\n",
}

var unusualResponses = []string{
	"HTTP/1.0 200 OK\n\nto the end",
	ok + "\nto the end",
	"HTTP/1.1 100 Continue\n\nHTTP/1.1 103 Hints\nLink: a\n\n" + ok + "Content-Length: 1\n\na",
	"HTTP/1.1 101 Switch\nUpgrade: a\n\n",
	ok + "Content-Length: 1\nContent-Length: 1\n\na",
	ok + "Content-Length : 1\n\nab",
	ok + "Content-Length: 1\nTransfer-Encoding: chunked\n\n2\nab\n0\n\n",
	ok + "Connection: X, content-length\nX: a\nContent-Length: 1\n\na",
	ok + "Trailer: Sum\nTransfer-Encoding: chunked\n\n1\na\n0\nSum: 1\n\n",
	chunked + "1\na\n1;x\nb\n0\n\n",
	chunked + "1\na\n0\nSum: 1\n\n",
	chunked + "ffffffffffffffff\na",
}

// fakeWire gives an instance's bytes a few at a time, and keeps the client's.
type fakeWire struct {
	instance *strings.Reader
	step     int
	bytes.Buffer
}

func (w *fakeWire) Read(p []byte) (int, error) { return w.instance.Read(p[:min(len(p), w.step)]) }

func (w *fakeWire) pass(n int64) (int64, error) { return io.CopyN(&w.Buffer, w.instance, n) }

func relayText(text string, step int, headOnly bool) (*response, *fakeWire, Result) {
	w := &fakeWire{instance: strings.NewReader(text), step: step}
	r := &response{wire: w, buf: make([]byte, 256), headOnly: headOnly}
	if err := r.readHead(); err != nil {
		return r, w, Result{Err: err}
	}
	return r, w, r.relay(false)
}

func TestWhichResponsesArePlain(t *testing.T) {
	for i, text := range append(plainResponses, unusualResponses...) {
		for _, step := range []int{1, 1000} {
			if r, _, _ := relayText(withCRLF(text), step, false); (r.unusual == nil) != (i < len(plainResponses)) {
				t.Errorf("%q: plain is %v", text, r.unusual == nil)
			}
		}
	}
}

// libraryResponse is net/http's reading of a final response and those before it.
type libraryResponse struct {
	Statuses        []int
	Header, Trailer http.Header
	Body            string
}

func readResponseByLibrary(text string, headOnly bool) (read libraryResponse, size int, closing bool, err error) {
	source := strings.NewReader(text)
	in, request := bufio.NewReader(source), &http.Request{Method: http.MethodGet}
	if headOnly {
		request.Method = http.MethodHead
	}
	var res *http.Response
	for res == nil || res.StatusCode < http.StatusOK {
		if res, err = http.ReadResponse(in, request); err != nil { //nolint:bodyclose // it is in memory
			return read, 0, false, err
		}
		if res.StatusCode < http.StatusContinue || res.StatusCode == http.StatusSwitchingProtocols {
			return read, 0, false, errors.New("not an answer to a plain request")
		}
		read.Statuses = append(read.Statuses, res.StatusCode)
	}
	body, err := io.ReadAll(res.Body)
	read.Header, read.Trailer, read.Body = sendable(res.Header), sendable(res.Trailer), string(body)
	dropHopByHop(read.Header)
	// The body shows whether the framing was right. net/http makes up the other from Pragma.
	delete(read.Header, "Content-Length")
	if res.Header["Pragma"] != nil {
		delete(read.Header, "Pragma")
		delete(read.Header, "Cache-Control")
	}
	return read, len(text) - source.Len() - in.Buffered(), res.Close, err
}

// sendable leaves out what net/http reads but would not write.
func sendable(header http.Header) http.Header {
	kept := http.Header{}
	for name, values := range header {
		for _, value := range values {
			if httpguts.ValidHeaderFieldName(name) {
				kept.Add(name, strings.Trim(value, " \t"))
			}
		}
	}
	return kept
}

// However an instance's bytes arrive, the client reads what net/http would have read
// from them, or fails where net/http would have failed.
func FuzzResponse(f *testing.F) {
	for _, text := range append(plainResponses, unusualResponses...) {
		text = withCRLF(text)
		f.Add(text, uint8(0), false)
		f.Add(text+"surplus", uint8(255), false)
		f.Add(text[:len(text)-1], uint8(6), false)
		f.Add(text, uint8(6), true)
	}
	f.Add(withCRLF(chunked+"2\nlong0\n\n"), uint8(0), false)
	f.Fuzz(func(t *testing.T, text string, step uint8, headOnly bool) {
		if len(text) > 4000 {
			return // longer lines meet limits of net/http's that depend on how it reads
		}
		r, w, result := relayText(text, 1+int(step), headOnly)
		want, wantSize, closing, wantErr := readResponseByLibrary(text, headOnly)
		got, gotSize, _, gotErr := readResponseByLibrary(w.String(), headOnly)
		if (result.Err != nil) != (wantErr != nil) || (gotErr != nil) != (wantErr != nil) {
			t.Fatalf("errors: net/http %v, ours %v, the client's %v on %q", wantErr, result.Err, gotErr, w)
		}
		if wantErr != nil {
			return
		}
		if !reflect.DeepEqual(got, want) || gotSize != w.Len() || result.Bytes != int64(len(want.Body)) {
			t.Fatalf("the client got %q, %d of body\nwhich is %+v\nwant     %+v", w, result.Bytes, got, want)
		}
		if read := len(text) - w.instance.Len(); result.Reusable && (closing || read != wantSize) {
			t.Fatalf("reusable after %d bytes, but the response has %d and closing is %v", read, wantSize, closing)
		}
		if r.unusual == nil && !result.Reusable && !closing && wantSize == len(text) {
			t.Fatal("a sound connection was given up")
		}
	})
}
