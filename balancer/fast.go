package balancer

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/fastpath"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// watchAfter is how long a request runs before anything looks out for a client that
// has left or an instance that is overdue. So a quick one costs a single timer.
const watchAfter = 100 * time.Millisecond

// fastConn is a client's connection for as long as its requests are plain.
type fastConn struct {
	port   *port
	conn   *socket.Conn
	client *fastpath.Client
	ip     string
	// ctx ends when the client leaves in the middle of a request, or the balancer stops.
	ctx  context.Context
	gone context.CancelFunc

	call     call
	watchdog watchdog
	// upstream is the connection that the current try uses. Whoever swaps it out
	// owns it.
	upstream atomic.Pointer[socket.Conn]
}

// serveFast serves a connection until it ends, or until it is for net/http.
func (p *port) serveFast(running context.Context, conn *socket.Conn, unread []byte) {
	ctx, gone := context.WithCancel(running)
	defer gone()
	f := &fastConn{port: p, conn: conn, ctx: ctx, gone: gone}
	opts := &p.b.opts
	after := min(watchAfter, opts.ConnectTimeout, cmp.Or(opts.ResponseTimeout, watchAfter))
	f.client = fastpath.NewClient(conn, unread, fastpath.Watch{After: after, Slow: f.watchdog.wake, Gone: gone})
	f.ip = addrPort(conn.RemoteAddr()).Addr().String()
	f.watchdog.abort = func(error) { f.dropUpstream() }
	defer f.client.Release()

	stopCutting := context.AfterFunc(ctx, func() {
		conn.Close()
		f.dropUpstream()
	})
	stopWaking := context.AfterFunc(p.b.closing, func() { _ = conn.SetReadDeadline(time.Now()) })
	err := f.serve()
	stopWaking()
	if errors.Is(err, errLastRequest) && conn.Peek() == socket.HasData {
		conn.Linger()
	}
	if stopCutting() && errors.Is(err, fastpath.ErrUnusual) {
		_ = conn.SetReadDeadline(time.Time{}) // net/http will find it if it is closed
		p.handOver(running, conn, f.client.Unread())
		return
	}
	conn.Close()
}

var errLastRequest = errors.New("the connection takes no further request")

func (f *fastConn) serve() error {
	for {
		f.client.Expect(clientIdleTimeout)
		if err := f.port.b.closing.Err(); err != nil {
			return err
		}
		req, err := f.client.Next()
		if err != nil {
			return err
		}
		if err = f.exchange(req); errors.Is(err, fastpath.ErrUnusual) {
			f.client.Decline()
			return err
		}
		f.client.Done()
		f.watchdog.setAwake(false)
		if err != nil {
			return err
		}
	}
}

// exchange serves one request. Any error ends the connection's time on this path.
func (f *fastConn) exchange(req *fastpath.Request) error {
	b, c := f.port.b, &f.call
	*c = call{b: b, began: time.Now(), replayable: isReplayable(req.Method, req.Body != "")}
	defer func() { *c = call{} }() // an idle connection keeps no snapshot alive

	to, refused := f.port.route(req.Host, req.Target, req.Proxied)
	if refused == nil {
		refused = c.admit(f.ctx, to.name, req.Via)
	}
	if refused == nil && !c.candidates.plain {
		return fastpath.ErrUnusual
	}

	result := outcome{client: f.conn.RemoteAddr(), method: req.Method, host: req.Host, target: req.Target}
	defer c.record(&result)
	if refused == nil {
		edits := fastpath.Edits{Target: to.strip(req.Target), Prefix: to.prefix, Client: f.ip, Via: b.via}
		if err := c.run(f.ctx, func() *failure { return f.try(edits) }); f.ctx.Err() != nil {
			f.dropUpstream()
			return f.ctx.Err()
		} else if err != nil {
			refused = refusalOf(err)
		}
	}

	var err error
	last := req.Close || b.draining.Load()
	if refused != nil {
		result.refusal, result.status, result.bytes = refused, refused.status(), int64(len(refused.body()))
		_, err = f.conn.Write(refused.wire(req.Method == http.MethodHead, last))
	} else {
		err = f.relay(last, &result)
	}
	if err == nil && last {
		return errLastRequest
	}
	return err
}

// try sends the request to the call's current instance.
func (f *fastConn) try(edits fastpath.Edits) *failure {
	c := &f.call
	for {
		upstream, ok := c.instance.sockets.take(c.tryBegan, c.replayable)
		if !ok {
			break
		}
		if failed := f.ask(upstream, edits, c.tryBegan); failed == nil {
			return nil
		} else if !errors.Is(failed.err, socket.ErrNotQuiet) {
			failed.reused = true
			return failed
		}
	}
	upstream, err := c.dial(f.ctx)
	if err != nil {
		return &failure{err: err}
	}
	return f.ask(upstream, edits, time.Now())
}

func (f *fastConn) ask(upstream *socket.Conn, edits fastpath.Edits, now time.Time) *failure {
	if f.upstream.Store(upstream); f.ctx.Err() != nil {
		f.dropUpstream()
	}

	f.watchdog.arm(&f.call, upstream, now)
	sent, answering, err := f.client.Ask(upstream, edits)
	if overdue := f.watchdog.disarm(); overdue != nil {
		err = overdue
	}
	if err == nil {
		return nil
	}
	f.dropUpstream()
	if errors.Is(err, socket.ErrWrite) {
		f.gone() // it missed an interim response
	}
	return &failure{err: err, sent: sent, answering: answering}
}

func (f *fastConn) relay(last bool, result *outcome) error {
	relayed := f.client.Relay(last)
	result.status, result.bytes = relayed.Status, relayed.Bytes
	result.cut = relayed.Err != nil && !errors.Is(relayed.Err, socket.ErrWrite) && f.ctx.Err() == nil
	if !relayed.Reusable {
		f.dropUpstream()
	} else if upstream := f.upstream.Swap(nil); upstream != nil {
		f.call.instance.sockets.put(upstream, time.Now())
	}
	return relayed.Err
}

func (f *fastConn) dropUpstream() {
	if upstream := f.upstream.Swap(nil); upstream != nil {
		upstream.Close()
	}
}
