package http1

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

func withCRLF(text string) string { return strings.ReplaceAll(text, "\n", crlf) }

// trickle is a stream that gives its bytes a few at a time.
type trickle struct {
	socket.Stream
	text *strings.Reader
	step int
}

func (s trickle) Await(func() error) (*socket.Buffer, int, error) {
	buf := socket.NewBuffer()
	n, err := s.text.Read(buf[:s.step])
	return buf, n, err
}

// relay reads a message from text, and returns what would be written for it and how much
// of text it took. head parses the head, starts the body and writes the new head.
func relay(text string, step int, lenient bool, head func(*reader, *output) (framing, error)) (written string, size int, err error) {
	source, out := strings.NewReader(text), new(output)
	r := &reader{stream: trickle{text: source, step: step}, lenient: lenient}
	for whole := false; !whole; {
		whole, err = r.takeHead(message.MaxRequestHead)
		if !whole && err == nil {
			err = r.fill(nil)
		}
		if err != nil {
			return "", 0, err
		}
	}
	body, err := head(r, out)
	for piece := (message.Piece{}); !piece.Last && err == nil; {
		piece, err = r.ReadBody(true)
		out.addPiece(piece, body)
	}
	return string(out.bytes), len(text) - source.Len() - len(r.unread), err
}

func relayRequest(text string, step int) (req *message.Request, written string, size int, err error) {
	req = new(message.Request)
	req.Reset()
	written, size, err = relay(text, step, false, func(r *reader, out *output) (framing, error) {
		if err := parseRequest(req, view(r.head)); err != nil {
			return noBody, err
		}
		r.startBody(req.Length, req.Length == message.UnknownLength)
		sent := *req
		sent.Target = "/" // net/http refuses some that we pass on
		return out.addRequest(&sent, "default"), nil
	})
	return req, written, size, err
}

const (
	get    = "GET / HTTP/1.1\nHost: a\n"
	post   = "POST / HTTP/1.1\nHost: a\n"
	upload = post + "Transfer-Encoding: chunked\n\n"
)

var validRequests = []string{
	get + "\n", "\n\n" + get + "\n", "GET / HTTP/1.0\n\n", "OPTIONS * HTTP/1.1\nHost: a\n\n", "CONNECT a:1 HTTP/1.1\n\n",
	"GET /a%20b;c%?d=%zz&e={f} HTTP/1.1\nHost: [::1]:8054\nUser-Agent: curl/7.88.1\nAccept: */*\n\n",
	"GET HTTP://u:p@orders.zk.local:80?a HTTP/1.1\nHost: other\nProxy-Connection: Keep-Alive\n\n",
	get + "X: a\n b\n\n", post + "content-length:\t03 \nContent-Length: 3\n\nabc",
	upload + "1\na\n00B ;x=y\nhello world\n0\nSum: 1\n\n",
}

var invalidRequests = []string{
	"GET / HTTP/1.1\n\n", "GET  / HTTP/1.1\nHost: a\n\n", "GET /\tb HTTP/1.1\nHost: a\n\n", "GET http:///a HTTP/1.1\nHost: a\n\n",
	"GET http://a\\@b/ HTTP/1.1\nHost: a\n\n", "GET / HTTP/1.1\n Host: a\n\n", get + "Host: a\n\n", get + "X : a\n\n", get + "X: a\rb\n\n", get + ": a\n\n",
	post + "Content-Length: +1\n\na", post + "Content-Length:\n\n", post + "Content-Length:\n 1\n\na", post + "Content-Length: 18446744073709551617\n\na",
	post + "Transfer-Encoding: chun\u212aed\n\n0\n\n", post + "Transfer-Encoding:\n\n", post + "Transfer-Encoding: identity\n\n",
	upload + "+1\na\n0\n\n", upload + "0x1\na\n0\n\n", upload + "1_0\n", upload + "1\nab\n0\n\n", upload + "ffffffffffffffff\na", upload + "1;\r\na\n0\n\n",
	upload + "0\nSum 1\n\n", upload + "1;" + strings.Repeat("x", maxChunkLine) + "\na\n0\n\n",
}

func TestWhichRequestsAreValid(t *testing.T) {
	for _, step := range []int{1, 1000} {
		for _, text := range validRequests {
			text = withCRLF(text)
			if _, _, size, err := relayRequest(text+"GET", step); size != len(text) || err != nil {
				t.Errorf("%q: size %d, error %v", text, size, err)
			}
			for n := range len(strings.TrimLeft(text, crlf)) {
				if partial := strings.TrimLeft(text, crlf)[:n]; checkStart(partial) != nil {
					t.Errorf("%q is refused before its end", partial)
				}
			}
		}
		bareLF := []string{withCRLF(upload) + "1\na\r\n0\r\n\r\n", withCRLF(upload) + "1\r\na\n0\r\n\r\n", withCRLF(upload) + "0\r\n\n"}
		for _, text := range invalidRequests {
			bareLF = append(bareLF, withCRLF(text))
		}
		for _, text := range bareLF {
			if _, _, _, err := relayRequest(text, step); !isInvalid(err) {
				t.Errorf("%.80q: error %v, want it invalid", text, err)
			}
		}
	}
}

func isInvalid(err error) bool {
	_, ok := errors.AsType[*message.InvalidError](err)
	return ok
}

// libraryMessage is net/http's reading of a message.
type libraryMessage struct {
	Start, Body     string
	Header, Trailer http.Header
}

// comparableFields leaves out what may rightly differ between a message and its relayed form.
func comparableFields(header http.Header) http.Header {
	kept := http.Header{}
	for name, values := range header {
		for _, value := range values {
			if message.IsToken(name) && name != "Content-Length" && name != "Connection" && name != "Trailer" {
				kept.Add(name, strings.Join(strings.FieldsFunc(value, func(r rune) bool { return r == ' ' || r == '\t' }), " "))
			}
		}
	}
	return kept
}

func readRequestByLibrary(text string) (read libraryMessage, size int, err error) {
	source := strings.NewReader(text)
	in := bufio.NewReader(source)
	req, err := http.ReadRequest(in)
	if err != nil {
		return read, 0, err
	}
	body, err := io.ReadAll(req.Body)
	return libraryMessage{req.Method, string(body), comparableFields(req.Header), comparableFields(req.Trailer)}, len(text) - source.Len() - in.Buffered(), err
}

// However a request's bytes arrive, we find the end that net/http finds, and what we send
// on is exactly one request with the same meaning.
func FuzzRequest(f *testing.F) {
	for _, text := range append(validRequests, invalidRequests...) {
		f.Add(withCRLF(text), uint8(0))
		f.Add(text+"surplus", uint8(255))
	}
	f.Fuzz(func(t *testing.T, text string, step uint8) {
		req, written, size, err := relayRequest(text, 1+int(step))
		_, whole, wholeSize, wholeErr := relayRequest(text, socket.BufferSize)
		if (err == nil) != (wholeErr == nil) || err == nil && size != wholeSize {
			t.Fatalf("in steps: %q, error %v; at once: %q, error %v", written, err, whole, wholeErr)
		}
		// net/http has limits of its own on long lines, and on the names that Trailer announces.
		if err != nil || len(text) > 4000 || req.Header.Has(message.Trailer) || req.Method == http.MethodConnect {
			return
		}
		got, gotSize, err := readRequestByLibrary(written)
		if err != nil || gotSize != len(written) {
			t.Fatalf("net/http reads %d bytes of %q, error %v", gotSize, written, err)
		}
		if want, wantSize, err := readRequestByLibrary(text); err == nil && (wantSize != size || !reflect.DeepEqual(got, want)) {
			t.Fatalf("we read %d bytes as %+v\nnet/http %d as %+v", size, got, wantSize, want)
		}
	})
}
