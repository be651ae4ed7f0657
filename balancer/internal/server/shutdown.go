package server

import (
	"context"
	"maps"
	"slices"
	"time"
)

// A retired port keeps its idle connections open for a grace period. A busy client uses
// its connection once more in that time and is told to close it, where closing at once
// would cross with a request on its way.
const (
	// shutdownGrace is short, because a restart waits for it.
	shutdownGrace = 500 * time.Millisecond
	retireGrace   = 3 * time.Second
)

// lateTimeout is how long Shutdown waits at least, with the ports closed, for the
// connections that came while it was waiting for the earlier ones.
const lateTimeout = time.Second

// retire ends the connections of a port that gets no new ones, each when it has finished
// its work. The caller holds mu.
func (s *Server) retire(p *Port, grace time.Duration) {
	s.retired[p] = struct{}{}
	p.clients.enter(draining)
	s.tasks.Go(func() {
		idle, cancel := context.WithTimeout(s.running, grace)
		defer cancel()
		p.clients.wait(idle)

		p.startClosing()
		p.clients.enter(closingIdle)
		p.clients.wait(s.running)

		p.clients.enter(cutting)
		p.clients.wait(context.Background())
		close(p.finished)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.retired, p)
	})
}

// Shutdown waits until the requests and tunnels that are open now have ended, or timeout
// has passed. The ports serve meanwhile, and are closed last. HTTP connections that they
// bring have the rest of timeout too. The end of ctx skips every wait.
func (s *Server) Shutdown(ctx context.Context, timeout time.Duration) {
	finishing, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s.renewPorts()
	awaitFinished(finishing, s.retiredPorts())
	// A stream that began meanwhile may be endless, so the ports stay open for this wait too.
	// It is not repeated, because steady traffic would then last until it is cut.
	s.renewPorts()
	awaitFinished(finishing, withoutTCP(s.retiredPorts()))

	s.closeListeners(shutdownGrace)
	closed, cancel := context.WithTimeout(ctx, lateTimeout)
	defer cancel()
	awaitFinished(closed, s.retiredPorts())
	awaitFinished(finishing, withoutTCP(s.retiredPorts()))
}

// renewPorts retires each listener's port, so that its connections can be told from later ones.
func (s *Server) renewPorts() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.listeners {
		l.socket.AwaitFirstBytes(false) // closing the port would reset those that the kernel keeps back
		next := s.newPort(l.addr, l.spec)
		next.clients.enter(draining)
		s.replacePort(l, next, shutdownGrace)
	}
}

func (s *Server) retiredPorts() []*Port {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.retired))
}

// withoutTCP leaves out the ports whose clients cannot be told to close, and mostly never do.
func withoutTCP(ports []*Port) []*Port {
	return slices.DeleteFunc(ports, func(p *Port) bool { return p.tcp })
}

// Retire stops accepting, on sockets that another process now serves. Each connection ends
// when it has finished its work.
func (s *Server) Retire() { s.closeListeners(retireGrace) }

// AwaitRetired waits, after Retire, until every connection has ended or ctx has.
func (s *Server) AwaitRetired(ctx context.Context) { awaitFinished(ctx, s.retiredPorts()) }

func (s *Server) closeListeners(grace time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setListeners(nil, grace)
}

func awaitFinished(ctx context.Context, ports []*Port) {
	for _, p := range ports {
		select {
		case <-p.finished:
		case <-ctx.Done():
		}
	}
}
