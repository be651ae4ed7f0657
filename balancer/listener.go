package balancer

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// acceptPause is the wait after a failed accept, which nearly always means that
// descriptors have run out. New clients stay in the kernel's queue meanwhile.
const acceptPause = 20 * time.Millisecond

// Opener returns a listening socket for a port. The balancer closes it.
type Opener func(Upstream) (*net.TCPListener, error)

// listener accepts connections on one socket, and gives them to its present port.
type listener struct {
	socket *socket.Listener
	addr   netip.AddrPort // as bound
	// wanted and accepting are guarded by Balancer.mu.
	wanted    Upstream
	accepting chan struct{} // nil before serve begins, and closed when it has ended

	mu   sync.Mutex // held, with Balancer.mu, to change port
	port *port
}

// listenersFor returns a listener for each wanted port, and opens those that are missing.
func (b *Balancer) listenersFor(wanted []Upstream, open Opener) ([]*listener, error) {
	var all, opened []*listener
	for _, u := range wanted {
		if i := slices.IndexFunc(b.listeners, func(l *listener) bool { return l.suits(u) && !slices.Contains(all, l) }); i >= 0 {
			all = append(all, b.listeners[i])
			continue
		}
		l, err := openListener(u, open)
		if err != nil {
			for _, l := range opened {
				l.socket.Close()
			}
			return nil, err
		}
		all, opened = append(all, l), append(opened, l)
	}
	return all, nil
}

// suits takes an address with port 0 to be a different one for each service.
func (l *listener) suits(u Upstream) bool {
	return l.wanted.Listen == u.Listen && (u.Listen.Port() != 0 || l.wanted.Service == u.Service)
}

func openListener(u Upstream, open Opener) (*listener, error) {
	tcp, err := open(u)
	if err != nil {
		return nil, err
	}
	l := &listener{addr: netip.AddrPortFrom(u.Listen.Addr(), tcp.Addr().(*net.TCPAddr).AddrPort().Port())}
	l.socket, err = socket.NewListener(tcp)
	return l, err
}

// assign makes a listener lead to u. The caller holds mu.
func (b *Balancer) assign(l *listener, u Upstream, domains []string) {
	l.wanted = u
	service, _ := catalog.CutDomain(u.Service, domains)
	if l.port == nil || l.port.service != service || l.port.tcp != u.TCP {
		b.replacePort(l, b.newPort(l.addr, service, u.TCP), retireGrace)
	}
}

// replacePort retires the port that l has, if any. The caller holds mu.
func (b *Balancer) replacePort(l *listener, next *port, grace time.Duration) {
	l.mu.Lock()
	old := l.port
	l.port = next
	l.mu.Unlock()
	if old != nil {
		b.retire(old, grace)
	}
}

// setListeners closes all others, and starts these once Run has been called. The caller holds mu.
func (b *Balancer) setListeners(next []*listener, grace time.Duration) {
	for _, l := range next {
		if !b.started {
			break // another process may be serving these sockets, with other settings
		}
		if l.socket.AwaitFirstBytes(!l.wanted.TCP); l.accepting == nil {
			l.accepting = make(chan struct{})
			b.tasks.Go(func() { b.serve(l) })
		}
	}
	for _, l := range b.listeners {
		if slices.Contains(next, l) {
			continue
		}
		if l.socket.Close(); l.accepting != nil {
			<-l.accepting // a connection may just have been accepted
		}
		b.replacePort(l, nil, grace)
	}
	b.listeners = next
}

// serve accepts until the listener is closed.
func (b *Balancer) serve(l *listener) {
	defer close(l.accepting)
	var warned time.Time
	for {
		conn, err := l.socket.Accept(b.clusters.limiter.MayAccept)
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			if time.Since(warned) > time.Minute {
				warned = time.Now()
				b.log.Warn("cannot accept connections; clients wait until some close", "error", err)
			}
			b.clusters.closeIdle(time.Now())
			time.Sleep(acceptPause)
		default:
			l.mu.Lock()
			l.port.start(conn)
			l.mu.Unlock()
		}
	}
}
