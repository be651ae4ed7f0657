package balancer

import (
	"context"
	"io"
	"net/http"
	"sync"
)

// responseBody gives the connection back when the response is done with.
type responseBody struct {
	io.Reader
	x      *exchange
	finish func() error // may be called again
	// unwatch stops a departure of the client from calling finish.
	unwatch func() bool
}

// receive takes charge of a response that has come over l.
func (x *exchange) receive(res *http.Response, l *link) {
	from, body := x.instance, res.Body
	b := &responseBody{Reader: body, x: x, finish: sync.OnceValue(func() error {
		defer from.release(l)
		return body.Close()
	})}
	if res.StatusCode == http.StatusNotModified || res.StatusCode == http.StatusNoContent {
		// Over HTTP/2, net/http takes their Content-Length for a body that is missing.
		b.Reader, res.ContentLength = http.NoBody, 0
	}
	// net/http overlooks the context while an HTTP/2 upload waits for room.
	b.unwatch = context.AfterFunc(x.request.Context(), func() { _ = b.finish() })
	res.Body, x.empty = b, res.ContentLength == 0
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && err != io.EOF {
		letDeadlinePass(b.x.request, err)
		b.x.outcome.cut = b.x.request.Context().Err() == nil
	}
	return n, err
}

func (b *responseBody) Close() error {
	b.unwatch()
	return b.finish()
}
