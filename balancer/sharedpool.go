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
	err  error // set before done is closed
}

type sharedLink struct {
	*link
	users     int
	idleSince time.Time
}

// hasRoom counts by itself, because requests that net/http has reserved room for wait
// for each other for ever if the instance then lowers its limit.
func (l *sharedLink) hasRoom() bool {
	free := l.client.Available()
	return free > 0 && l.users < free+l.client.InFlight()
}

// take returns a connection that has room for one request, and whose host has not been
// silent for so long. If there is none, one caller dials and the others wait, so that a
// burst does not open a connection for each.
func (p *sharedPool) take(ctx context.Context, silence time.Duration, dial func() (*link, error)) (l *link, reused bool, err error) {
	for {
		l, d, first := p.reserve(silence)
		if l != nil {
			return l, true, nil
		}
		if first {
			l, d.err = dial()
			p.endDialing()
			return l, false, d.err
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
func (p *sharedPool) reserve(silence time.Duration) (_ *link, _ *dialing, first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		if l.hasRoom() && !l.Unheard(silence) {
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
