package balancer

import (
	"io"
	"slices"
	"sync"
	"time"
)

const (
	maxIdlePerInstance  = 1024
	instanceIdleTimeout = 30 * time.Second
	// freshFor is how long a connection may sit idle and still take a request that
	// cannot be retried. A server may close an idle connection just as a request is
	// written on it, and some do that after a second or two.
	freshFor = 900 * time.Millisecond
)

// idlePool holds connections that carry one request at a time.
type idlePool[C io.Closer] struct {
	mu      sync.Mutex
	idle    []idleConn[C] // oldest first
	retired bool
}

type idleConn[C io.Closer] struct {
	conn  C
	since time.Time
}

// take returns the connection that was used last, if it is fresh enough. The caller
// must see that the server has not closed it, or written on it unasked.
func (p *idlePool[C]) take(now time.Time, replayable bool) (conn C, ok bool) {
	last, ok := p.pop()
	if ok && !replayable && now.Sub(last.since) >= freshFor {
		last.conn.Close() // the caller's new connection takes its place
		return conn, false
	}
	return last.conn, ok
}

func (p *idlePool[C]) pop() (last idleConn[C], ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := len(p.idle)
	if n == 0 {
		return last, false
	}
	last, p.idle[n-1] = p.idle[n-1], last
	p.idle = p.idle[:n-1]
	return last, true
}

func (p *idlePool[C]) put(conn C, since time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.retired || len(p.idle) >= maxIdlePerInstance {
		conn.Close()
		return
	}
	p.idle = append(p.idle, idleConn[C]{conn, since})
}

func (p *idlePool[C]) closeIdle(t time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c idleConn[C]) bool {
		if c.since.After(t) {
			return false
		}
		c.conn.Close()
		return true
	})
}

func (p *idlePool[C]) retire() {
	p.mu.Lock()
	p.retired = true
	p.mu.Unlock()
	p.closeIdle(time.Now())
}
