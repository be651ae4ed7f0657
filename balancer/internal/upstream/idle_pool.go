package upstream

import (
	"slices"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/http1"
)

const maxIdlePerInstance = 1024

// idlePool holds HTTP/1 connections that carry no request.
type idlePool struct {
	mu     sync.Mutex
	conns  []idleConn // oldest first
	closed bool
}

type idleConn struct {
	*http1.InstanceConn
	since time.Time
}

// take returns the connection that was used last, or nil if there is none that is fresh enough.
func (p *idlePool) take(now time.Time, takesOld bool) *http1.InstanceConn {
	last := p.pop()
	if last.InstanceConn != nil && !takesOld && now.Sub(last.since) >= freshFor {
		last.Abort() // the caller's new connection takes its place
		return nil
	}
	return last.InstanceConn
}

func (p *idlePool) pop() (last idleConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.conns); n > 0 {
		last = p.conns[n-1]
		p.conns = slices.Delete(p.conns, n-1, n)
	}
	return last
}

func (p *idlePool) put(conn *http1.InstanceConn, since time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.conns) >= maxIdlePerInstance {
		conn.Abort()
	} else {
		p.conns = append(p.conns, idleConn{conn, since})
	}
}

func (p *idlePool) closeIdle(t time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = slices.DeleteFunc(p.conns, func(c idleConn) bool {
		if c.since.After(t) {
			return false
		}
		c.Abort()
		return true
	})
}

func (p *idlePool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeIdle(time.Now())
}
