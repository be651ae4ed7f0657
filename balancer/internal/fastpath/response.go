package fastpath

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

const connectionClose = "Connection: close\r\n"

// wire is the two connections of an exchange: it reads from the instance and writes
// to the client. A failed write is a socket.ErrWrite.
type wire interface {
	io.ReadWriter
	// pass moves n bytes from the one to the other.
	pass(n int64) (int64, error)
}

// Result is how a response was relayed.
type Result struct {
	Status int
	Bytes  int64 // of the body
	// Reusable says that the instance's connection can take another request.
	Reusable bool
	// Err, unless nil, is why the client did not get all of the response. It is a
	// socket.ErrWrite if the fault was the client's.
	Err error
}

// response is one response on its way from an instance to a client.
type response struct {
	wire     wire
	buf      []byte // where reads go
	unread   []byte // within buf
	out      []byte // gathered for one write
	headOnly bool   // the request's method was HEAD

	status     int
	statusLine string
	fields     fields
	length     int64
	close      bool // the instance takes no further request
	bytes      int64

	// unusual, if set, is net/http's reading of a head that was not plain.
	unusual *unusualResponse
}

// readHead reads until the head of the final response is known. Interim responses
// are passed on as they come.
func (r *response) readHead() error {
	for {
		size, err := r.parse(view(r.unread))
		switch {
		case err == nil:
			r.unread = r.unread[size:]
			return nil
		case errors.Is(err, ErrUnusual) || len(r.unread) == len(r.buf):
			return r.readUnusualHead()
		}
		if err := r.fill(); err != nil {
			return err
		}
	}
}

// fill reads more of a message that has begun.
func (r *response) fill() error {
	kept := copy(r.buf, r.unread)
	n, err := r.wire.Read(r.buf[kept:])
	r.unread = r.buf[:kept+n]
	return unexpected(err)
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// parse reads the head at the start of s, and returns its size.
func (r *response) parse(s string) (int, error) {
	line, rest, err := cutLine(s)
	if err != nil {
		return 0, err
	}
	afterVersion, ok := strings.CutPrefix(line, "HTTP/1.1 ")
	code, phrase, _ := strings.Cut(afterVersion, " ")
	status, numeric := parseLength(code)
	if !ok || !numeric || status < 200 || status > 599 || !isText(phrase) {
		return 0, ErrUnusual
	}
	r.status, r.statusLine, r.length, r.close = int(status), line, 0, false
	if rest, err = r.fields.scan(rest, r.judge); err != nil {
		return 0, err
	}
	sized, chunked := r.fields.seen[contentLength], r.fields.seen[transferEncoding]
	if r.bodiless() && chunked || !r.bodiless() && sized == chunked {
		return 0, ErrUnusual
	}
	return len(s) - len(rest), nil
}

func (r *response) judge(k kind, value string) (keep, plain bool) {
	switch k {
	case contentLength:
		r.length, plain = parseLength(value)
		return true, plain
	case transferEncoding:
		return true, equalFold(value, "chunked")
	case connection:
		r.close, plain = parseConnection(value)
		return false, plain
	case upgrade, negotiating:
		return false, false
	default:
		return true, true
	}
}

func (r *response) bodiless() bool {
	return r.headOnly || r.status == http.StatusNoContent || r.status == http.StatusNotModified
}

// relay sends the head and the body. If closing, the client is told that the
// connection ends with them.
func (r *response) relay(closing bool) Result {
	var err error
	if r.unusual != nil {
		err = r.relayUnusual(closing)
	} else {
		err = r.relayPlain(closing)
	}
	return Result{Status: r.status, Bytes: r.bytes, Reusable: err == nil && !r.close && len(r.unread) == 0, Err: unexpected(err)}
}

func (r *response) relayPlain(closing bool) error {
	r.out = r.fields.appendTo(appendAll(r.out, r.statusLine, crlf))
	if closing {
		r.out = append(r.out, connectionClose...)
	}
	r.out = append(r.out, crlf...)
	var err error
	switch {
	case r.bodiless():
	case r.fields.seen[transferEncoding]:
		err = r.relayChunks()
	default:
		err = r.relayData(r.length)
	}
	if err != nil {
		return err
	}
	return r.flush()
}

// relayData passes on n bytes of the body. The last of them may be left in out.
func (r *response) relayData(n int64) error {
	for {
		here := int(min(n, int64(len(r.unread))))
		r.take(here)
		r.bytes += int64(here)
		if n -= int64(here); n == 0 {
			return nil
		}
		if n >= socket.BufferSize {
			if err := r.flush(); err != nil {
				return err
			}
			passed, err := r.wire.pass(n)
			r.bytes += passed
			return err
		}
		if err := r.more(); err != nil {
			return err
		}
	}
}

// take moves n bytes from unread to out.
func (r *response) take(n int) {
	r.out, r.unread = append(r.out, r.unread[:n]...), r.unread[n:]
}

// more waits for the instance, but first gives the client all that is ready.
func (r *response) more() error {
	if err := r.flush(); err != nil {
		return err
	}
	return r.fill()
}

func (r *response) flush() error {
	if len(r.out) == 0 {
		return nil
	}
	_, err := r.wire.Write(r.out)
	r.out = r.out[:0]
	return err
}
