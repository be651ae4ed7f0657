package upstream

import (
	"context"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// Protocol is one other than HTTP, whose connections carry many requests at once.
type Protocol struct {
	// IdleTimeout is how long a connection is kept without use.
	IdleTimeout time.Duration
	NewConn     func(*socket.Conn) Conn
}

// Conn is a connection of a Protocol.
type Conn interface {
	multiplexer
	// Run returns when the connection is closed.
	Run()
	// Greet waits until the instance has shown that it speaks the protocol.
	Greet(context.Context) error
	NewStream() message.Instance
	// IsStopping reports whether the connection is open, and the instance has asked for no new requests.
	IsStopping() bool
}

func (p *Pool) dialProtocol(ctx context.Context, demand Demand) (Lease, error) {
	tcp, err := p.dialer.Dial(ctx, p.target.Addr, p.target.Usage)
	if err != nil {
		return Lease{}, err
	}
	ctx, cancel := demand.handshakeContext(ctx)
	defer cancel()
	conn := p.target.Protocol.NewConn(tcp)
	p.dialer.readers.Go(conn.Run)
	if err := conn.Greet(ctx); err != nil {
		conn.Close()
		return Lease{}, err
	}
	return p.shared.add(conn, conn.NewStream), nil
}

// IsStopping reports whether any connection is. The instance still answers meanwhile.
func (p *Pool) IsStopping() bool {
	p.shared.mu.Lock()
	defer p.shared.mu.Unlock()
	return slices.ContainsFunc(p.shared.conns, func(c *sharedConn) bool {
		conn, ok := c.multiplexer.(Conn)
		return ok && conn.IsStopping()
	})
}
