package balancer

import (
	"context"
	"slices"
	"sync"
	"time"
)

// sharedPool holds HTTP/2 connections, which carry many requests at once.
type sharedPool struct {
	mu      sync.Mutex
	links   []*sharedLink
	dialing *dialing // nil unless a connection is being made
	retired bool
}

type dialing struct {
	done chan struct{}
	err  error // set before done is closed, if the fault is the instance's
}

type sharedLink struct {
	*link
	users     int
	idleSince time.Time
}

// take returns a connection with room reserved for one request. If there is none, one
// caller dials and the others wait, so that a burst does not open a connection for each.
func (p *sharedPool) take(ctx context.Context, dial func() (*link, error)) (l *link, reused bool, err error) {
	for {
		l, d, first := p.reserve()
		if l != nil {
			return l, true, nil
		}
		if first {
			if l, err = dial(); ctx.Err() == nil {
				d.err = err
			}
			p.endDialing()
			return l, false, err
		}
		select {
		case <-d.done:
		case <-ctx.Done():
			return nil, false, ctx.Err()
		}
		if d.err != nil {
			return nil, false, d.err
		}
	}
}

// reserve returns a connection, or else the dialing, and whether that is the caller's to do.
func (p *sharedPool) reserve() (_ *link, _ *dialing, first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		if l.client.Reserve() == nil {
			l.users++
			return l.link, nil, false
		}
	}
	if first = p.dialing == nil; first {
		p.dialing = &dialing{done: make(chan struct{})}
	}
	return nil, p.dialing, first
}

func (p *sharedPool) endDialing() {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.dialing.done)
	p.dialing = nil
}

// add shares a new connection, which its maker is using.
func (p *sharedPool) add(l *link) {
	_ = l.client.Reserve() // if there is no room even for one, the request finds out
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links = append(p.links, &sharedLink{link: l, users: 1})
}

func (p *sharedPool) release(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.links, func(s *sharedLink) bool { return s.link == l })
	shared := p.links[i]
	shared.users--
	shared.idleSince = time.Now()
	if shared.users == 0 && (p.retired || l.client.Err() != nil) {
		l.Close()
		p.links = slices.Delete(p.links, i, i+1)
	}
}

func (p *sharedPool) closeIdle(t time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.links = slices.DeleteFunc(p.links, func(l *sharedLink) bool {
		if l.users > 0 || l.idleSince.After(t) {
			return false
		}
		l.Close()
		return true
	})
}

func (p *sharedPool) retire() {
	p.mu.Lock()
	p.retired = true
	p.mu.Unlock()
	p.closeIdle(time.Now())
}
