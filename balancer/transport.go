package balancer

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
	"github.com/zksidecar/zksidecar/registry"
)

// transport sends ReverseProxy's requests by the rules of their calls.
type transport struct{}

func (transport) RoundTrip(req *http.Request) (res *http.Response, err error) {
	x := exchangeOf(req)
	err = x.run(req.Context(), func() (failed *failure) {
		res, failed = x.try(req) //nolint:bodyclose // the caller does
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
		body = x.upload.lend(out, l)
	}

	dog := watchdog{abort: cancel, upload: &x.upload, awake: true}
	dog.arm(&x.call, l.Conn, time.Now())
	res, err := l.client.RoundTrip(out)
	if overdue := dog.disarm(); overdue != nil {
		err = overdue
	} else if err == nil && res.StatusCode < http.StatusContinue {
		err = fmt.Errorf("unexpected status %d", res.StatusCode)
	}
	switch {
	case err != nil:
		cancel(err) // which also ends a response that came too late
	case res.StatusCode == http.StatusSwitchingProtocols && !l.http2:
		l.stream.upgraded.Store(true)
		context.AfterFunc(ctx, func() { l.Close() }) // ReverseProxy leaves it open if it refuses the switch
		return res, nil
	default:
		if body != nil {
			body.answered.Store(true)
		}
		x.receive(res, l)
		return res, nil
	}

	if !l.http2 {
		l.Close()
	}
	in.release(l)
	letDeadlinePass(req, err)
	if x.upload.broken.Load() {
		err = refuse(badRequest, "the request's body is malformed or cut short")
	}
	failed := &failure{err: err, answering: begun.Load(), reused: reused, turnedAway: !begun.Load() && isTurnedAway(err)}
	failed.sent = body != nil && !body.withdraw() || sent.Load() && !failed.turnedAway
	return nil, failed
}

// link returns a connection to the current instance that is ready for req.
func (x *exchange) link(req *http.Request) (l *link, reused bool, err error) {
	in, now := x.instance, time.Now()
	// Over TLS the client's version is kept: gRPC needs HTTP/2, and WebSocket HTTP/1.
	wantH2 := in.speaksH2C() || in.protocol == registry.HTTPS && req.ProtoMajor == 2
	dial := func() (*link, error) {
		ctx := req.Context()
		if wantH2 {
			ctx = x.conn.ctx // others may be waiting for it
		}
		l, err := x.dialLink(ctx, wantH2)
		if err == nil && wantH2 {
			if in.declinedH2.Store(!l.http2); l.http2 {
				in.http2.add(l)
			}
		}
		return l, err
	}
	if wantH2 && !in.declinedH2.Load() {
		if !x.replayable {
			in.http2.closeIdle(now.Add(-freshFor))
		}
		return in.http2.take(req.Context(), x.b.opts.ConnectTimeout, dial)
	}
	for l, ok := in.http1.take(now, x.replayable); ok; l, ok = in.http1.take(now, x.replayable) {
		if l.Peek() == socket.Quiet && l.client.Reserve() == nil {
			return l, true, nil
		}
		l.Close()
	}
	l, err = dial()
	return l, false, err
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
