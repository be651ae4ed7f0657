package balancer

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/registry"
)

const maxResponseHeaderBytes = 1 << 20

// transport sends ReverseProxy's requests by the rules of their calls.
type transport struct{}

func (transport) RoundTrip(req *http.Request) (res *http.Response, err error) {
	x := exchangeOf(req)
	err = x.run(req.Context(), func() (failed *failure) {
		res, failed = x.try(req)
		return failed
	})
	return res, err
}

// try sends the request to the call's current instance.
func (x *exchange) try(req *http.Request) (*http.Response, *failure) {
	in := x.instance
	l, reused, err := x.link(req)
	if err != nil {
		return nil, &failure{err: err}
	}

	var sent, begun atomic.Bool
	ctx, cancel := context.WithCancelCause(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		WroteHeaderField:     func(string, []string) { sent.Store(true) }, // before it leaves
		GotFirstResponseByte: func() { begun.Store(true) },
	}))
	out := addressTo(req.WithContext(ctx), in, l)
	var body *tryBody
	if req.Body != nil {
		body = &tryBody{upload: &x.upload}
		out.Body = body
	}

	stopWatching := x.watch(l, cancel)
	res, err := l.client.RoundTrip(out)
	stopWatching()
	if overdue := context.Cause(ctx); isOverdue(overdue) {
		if err == nil {
			res.Body.Close()
		}
		err = overdue
	}
	switch {
	case err != nil:
		cancel(err)
	case res.StatusCode == http.StatusSwitchingProtocols && !l.http2:
		context.AfterFunc(ctx, func() { l.Close() }) // ReverseProxy leaves it open if it refuses the switch
		return res, nil
	default:
		res.Body = &responseBody{ReadCloser: res.Body, x: x, from: in, link: l}
		return res, nil
	}

	if !l.http2 || errors.Is(err, errUnheard) {
		l.Close()
	}
	in.release(l)
	failed := &failure{err: err, reused: reused}
	switch {
	case x.upload.broken.Load():
		failed.err = refuse(badRequest, "the request's body is malformed or cut short")
	case begun.Load():
		failed.progress = responseBegun
	case sent.Load() || body != nil && !body.withdraw():
		failed.progress = requestSent
	}
	return nil, failed
}

// link returns a connection to the current instance that is ready for req.
func (x *exchange) link(req *http.Request) (l *link, reused bool, err error) {
	in, now := x.instance, time.Now()
	// Over TLS the client's version is kept: gRPC needs HTTP/2, and WebSocket HTTP/1.
	wantH2 := in.speaksH2C() || in.protocol == registry.HTTPS && req.ProtoMajor == 2
	if wantH2 {
		if l := in.http2.take(now, x.replayable); l != nil {
			return l, true, nil
		}
	}
	if !wantH2 || in.declinedH2.Load() {
		for l, ok := in.http1.take(now, x.replayable); ok; l, ok = in.http1.take(now, x.replayable) {
			if l.client.Reserve() == nil {
				return l, true, nil
			}
			l.Close()
		}
	}
	if l, err = x.dialLink(req.Context(), wantH2); err != nil {
		return nil, false, err
	}
	if wantH2 {
		in.declinedH2.Store(!l.http2)
	}
	if l.http2 {
		in.http2.add(l)
	}
	return l, false, nil
}

// release ends a request's use of a connection.
func (in *instance) release(l *link) {
	switch {
	case l.http2:
		in.http2.release(l)
	case l.client.Available() > 0:
		in.http1.put(l, time.Now())
	default:
		l.Close()
	}
}

// addressTo completes a shallow copy of a request for one instance and connection.
func addressTo(out *http.Request, in *instance, l *link) *http.Request {
	target := *out.URL
	target.Scheme, target.Host = "http", in.addr.String()
	if in.protocol == registry.HTTPS {
		target.Scheme = "https"
	}
	out.URL = &target
	if l.http2 && out.Header["Upgrade"] != nil {
		out.Header = out.Header.Clone()
		out.Header.Del("Upgrade")
		out.Header.Del("Connection")
	}
	return out
}

// watch cancels a try when the call's patience ends, unless it is stopped before.
func (x *exchange) watch(l *link, cancel context.CancelCauseFunc) (stop func()) {
	var mu sync.Mutex // guards timer, which is nil once stopped
	var timer *time.Timer
	began := time.Now()
	check := func() {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil {
			return
		}
		if more, err := x.patience(l.Conn, x.upload.waited(began)); err != nil {
			cancel(err)
		} else {
			timer.Reset(more)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	first, _ := x.patience(l.Conn, 0)
	timer = time.AfterFunc(first, check)
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

// responseBody gives the connection back when the response is done with.
type responseBody struct {
	io.ReadCloser
	x    *exchange
	from *instance
	link *link
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF && !errors.Is(err, context.Canceled) {
		b.x.outcome.cut = true
	}
	return n, err
}

func (b *responseBody) Close() error {
	err := b.ReadCloser.Close()
	if b.link != nil {
		b.from.release(b.link)
		b.link = nil
	}
	return err
}
