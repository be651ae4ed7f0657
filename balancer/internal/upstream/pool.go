package upstream

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/http1"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

const (
	// idleTimeout is how long a connection is kept without use.
	idleTimeout = 30 * time.Second
	// freshFor is how long a connection may sit idle and still take a request that
	// cannot be retried. A server may close an idle connection just as a request is
	// written on it, and some do that after a second or two.
	freshFor = 900 * time.Millisecond
)

// Pool holds the connections to one instance.
type Pool struct {
	dialer *Dialer
	target Target
	idle   idlePool
	shared sharedPool
	// declinedH2 says that the last offer of HTTP/2 over TLS was not taken up.
	declinedH2 atomic.Bool
	private    bool
}

// NewPool returns an empty pool.
func NewPool(dialer *Dialer, target Target) *Pool { return &Pool{dialer: dialer, target: target} }

// NewPrivate returns an empty pool to the same instance, for one client's login or for one request.
// It uses a connection again however old that is, because a new one would not be logged in.
func (p *Pool) NewPrivate() *Pool { return &Pool{dialer: p.dialer, target: p.target, private: true} }

// Demand is what a request needs of a connection.
type Demand struct {
	Now time.Time
	// Replayable says that the request may be sent again if the connection proves closed.
	Replayable bool
	// FromHTTP2 says that the client speaks HTTP/2. Over TLS the client's version is kept,
	// because gRPC needs HTTP/2, and WebSocket needs HTTP/1.
	FromHTTP2 bool
	// ResponseTimeout, unless 0, also bounds the handshake of a new connection.
	ResponseTimeout time.Duration
}

// Lease is one request's use of a connection.
type Lease struct {
	message.Instance
	// HTTP1 is the same as Instance, or nil for a shared connection.
	HTTP1 *http1.InstanceConn
	// Reused says that the connection was not made for this request.
	Reused bool
	shared *sharedConn
}

// Get returns a pooled or a new connection. Other requests may wait for the same new
// connection, so ctx must not end with this one.
func (p *Pool) Get(ctx context.Context, demand Demand) (Lease, error) {
	if p.target.Protocol != nil {
		return p.shared.take(demand.Now, p.dialer.settings.Load().ConnectTimeout, func() (Lease, error) { return p.dialProtocol(ctx, demand) })
	}
	takesOld := demand.Replayable || p.private
	wantH2 := p.target.H2C || p.target.TLS && demand.FromHTTP2
	if wantH2 && !p.declinedH2.Load() {
		if !takesOld {
			p.shared.closeIdle(demand.Now.Add(-freshFor))
		}
		return p.shared.take(demand.Now, p.dialer.settings.Load().ConnectTimeout, func() (Lease, error) { return p.dial(ctx, demand, true) })
	}
	if conn := p.idle.take(demand.Now, takesOld); conn != nil {
		return Lease{Instance: conn, HTTP1: conn, Reused: true}, nil
	}
	return p.dial(ctx, demand, wantH2)
}

func (p *Pool) dial(ctx context.Context, demand Demand, offerH2 bool) (Lease, error) {
	one, two, err := p.dialer.dialHTTP(ctx, p.target, demand, offerH2)
	if err != nil {
		return Lease{}, err
	}
	if offerH2 {
		p.declinedH2.Store(two == nil)
	}
	if two != nil {
		return p.shared.add(two, func() message.Instance { return two.NewStream() }), nil
	}
	return Lease{Instance: one, HTTP1: one}, nil
}

// Put ends a lease. A request that is not complete is aborted.
func (p *Pool) Put(lease Lease, now time.Time) {
	if lease.HTTP1 == nil {
		lease.Abort()
		p.shared.release(lease.shared, now)
	} else if lease.HTTP1.Finish() {
		p.idle.put(lease.HTTP1, now)
	}
}

// CloseExpired closes the connections that have been idle for too long.
func (p *Pool) CloseExpired(now time.Time) {
	if p.target.Protocol != nil {
		p.CloseIdle(now.Add(-p.target.Protocol.IdleTimeout))
	} else {
		p.CloseIdle(now.Add(-idleTimeout))
	}
}

// CloseIdle closes the connections that have been idle since t or longer.
func (p *Pool) CloseIdle(t time.Time) {
	p.idle.closeIdle(t)
	p.shared.closeIdle(t)
}

// Close closes the idle connections now, and the others as their requests end.
func (p *Pool) Close() {
	p.idle.close()
	p.shared.close()
}
