package upstream

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

// ackCheckInterval spares a busy connection a system call for each request.
const ackCheckInterval = 20 * time.Millisecond

// sharedPool holds the connections of HTTP/2 or a Protocol, which carry many requests at once.
type sharedPool struct {
	mu      sync.Mutex
	conns   []*sharedConn
	dialing *pendingDial // nil unless a connection is being made
	closed  bool
}

type pendingDial struct {
	done chan struct{}
	err  error // set before done is closed
}

// multiplexer is a connection that carries many requests at once.
type multiplexer interface {
	// Limit returns how many it takes, or 0 if it takes none for now. ok is false if it will never take another.
	Limit() (limit int, ok bool)
	Unacked(d time.Duration) bool
	Close()
}

type sharedConn struct {
	multiplexer
	newStream func() message.Instance
	users     int
	idleSince time.Time
	ackedAt   time.Time // when its host was last found to acknowledge
}

func (c *sharedConn) lease(reused bool) Lease {
	c.users++
	return Lease{Instance: c.newStream(), Reused: reused, shared: c}
}

func (c *sharedConn) isAcked(now time.Time, maxSilence time.Duration) bool {
	if now.Sub(c.ackedAt) < ackCheckInterval {
		return true
	}
	if c.Unacked(maxSilence) {
		return false
	}
	c.ackedAt = now
	return true
}

// take returns a connection that has room for one request, and whose host has not been
// silent for too long. If there is none, one caller dials and the others wait, so that a
// burst does not open a connection for each.
func (p *sharedPool) take(now time.Time, maxSilence time.Duration, dial func() (Lease, error)) (Lease, error) {
	for {
		lease, pending, mustDial := p.reserve(now, maxSilence)
		if pending == nil {
			return lease, nil
		}
		if mustDial {
			lease, pending.err = dial()
			p.endDialing()
			return lease, pending.err
		}
		<-pending.done
		if pending.err != nil {
			return Lease{}, pending.err
		}
	}
}

// reserve returns a lease, or else the dial to wait for, and whether the caller must make it.
func (p *sharedPool) reserve(now time.Time, maxSilence time.Duration) (_ Lease, _ *pendingDial, mustDial bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Some servers lower their limit right after the start. A new connection is held to
	// what the older ones have been told, or it would have most of its requests refused.
	lowest := math.MaxInt
	for _, c := range p.conns {
		limit, usable := c.Limit()
		if !usable || limit == 0 {
			continue
		}
		lowest = min(lowest, limit)
		if c.users < lowest && c.isAcked(now, maxSilence) {
			return c.lease(true), nil, false
		}
	}
	mustDial = p.dialing == nil
	if mustDial {
		p.dialing = &pendingDial{done: make(chan struct{})}
	}
	return Lease{}, p.dialing, mustDial
}

func (p *sharedPool) endDialing() {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.dialing.done)
	p.dialing = nil
}

// add shares a new connection, and leases it to its maker.
func (p *sharedPool) add(conn multiplexer, newStream func() message.Instance) Lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := &sharedConn{multiplexer: conn, newStream: newStream}
	p.conns = append(p.conns, c)
	return c.lease(false)
}

func (p *sharedPool) release(c *sharedConn, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.users--
	c.idleSince = now
	if c.users > 0 {
		return
	}
	if _, usable := c.Limit(); p.closed || !usable {
		c.Close()
		p.conns = slices.DeleteFunc(p.conns, func(other *sharedConn) bool { return other == c })
	}
}

func (p *sharedPool) closeIdle(t time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = slices.DeleteFunc(p.conns, func(c *sharedConn) bool {
		if c.users > 0 || c.idleSince.After(t) {
			return false
		}
		c.Close()
		return true
	})
}

func (p *sharedPool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeIdle(time.Now())
}
