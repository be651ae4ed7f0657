package balancer

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
	"github.com/zksidecar/zksidecar/discovery"
)

// acceptPause is the wait after a failed accept, which nearly always means that
// descriptors have run out. New clients stay in the kernel's queue meanwhile.
const acceptPause = 20 * time.Millisecond

// port is one listener and what it leads to.
type port struct {
	b        *Balancer
	listener *net.TCPListener
	service  string // empty on the proxy port, where each request names its own
	tcp      bool
	loopback bool
	// lastRefusal is why the last raw TCP client was turned away, if it was.
	lastRefusal atomic.Pointer[refusal]
}

func (b *Balancer) openPort(u Upstream) (*port, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // on by default, and only a cost between neighbours
	listener, err := config.Listen(context.Background(), "tcp", u.Listen.String())
	if err != nil {
		return nil, err
	}
	service, _ := discovery.CutDomain(u.Service, b.opts.Domains)
	return &port{b: b, listener: listener.(*net.TCPListener), service: service, tcp: u.TCP, loopback: u.Listen.Addr().IsLoopback()}, nil
}

func (p *port) addr() netip.AddrPort { return addrPort(p.listener.Addr()) }

func addrPort(addr net.Addr) netip.AddrPort {
	ap := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(ap.Addr().Unmap().WithZone(""), ap.Port())
}

// serve accepts until the listener is closed. The connections end with ctx.
func (p *port) serve(ctx context.Context) {
	var warned time.Time
	for {
		tcp, err := p.listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			if time.Since(warned) > time.Minute {
				warned = time.Now()
				p.b.log.Warn("cannot accept connections; clients wait until some close", "error", err)
			}
			p.b.fleet.closeIdle(time.Now())
			time.Sleep(acceptPause)
		default:
			p.start(ctx, socket.New(tcp), nil)
		}
	}
}

// start serves a connection on a goroutine of its own, which Run waits for. unread is
// what has been read of an HTTP client's next request.
func (p *port) start(ctx context.Context, conn *socket.Conn, unread []byte) {
	p.b.connections.add()
	go func() {
		defer p.b.connections.done()
		if p.tcp {
			p.serveTCP(ctx, conn)
		} else {
			p.serveFast(ctx, conn, unread)
		}
	}()
}
