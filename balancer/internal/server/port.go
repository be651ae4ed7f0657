package server

import (
	"context"
	"net/netip"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// Port is what a listener leads to, with the connections that it has brought. When that
// changes, the listener gets a new port, and the old one is retired.
type Port struct {
	// Service is empty on the proxy port.
	Service  string
	Loopback bool

	server  *Server
	handler Handler
	tcp     bool
	clients clients
	// closing ends when the clients enter the stage closingIdle.
	closing      context.Context
	startClosing context.CancelFunc
	// finished is closed when the port is retired and has no connection.
	finished chan struct{}
}

func (s *Server) newPort(addr netip.AddrPort, spec Spec) *Port {
	p := &Port{
		Service:  spec.Service,
		Loopback: addr.Addr().IsLoopback(),
		server:   s,
		tcp:      spec.TCP,
		clients:  clients{open: map[client]struct{}{}, total: &s.connections},
		finished: make(chan struct{}),
	}
	p.closing, p.startClosing = context.WithCancel(context.Background())
	p.handler = s.config.NewHandler(p)
	return p
}

// IsDraining reports whether each response must end its connection.
func (p *Port) IsDraining() bool { return stage(p.clients.stage.Load()) >= draining }

func (p *Port) start(conn *socket.Conn) {
	if p.tcp {
		p.startTCP(conn)
	} else {
		p.startHTTP(conn)
	}
}

// tcpClient needs no call in a shutdown, because ServeTCP ends when the server does.
type tcpClient struct{ *socket.Conn }

func (tcpClient) enter(stage) {}

func (p *Port) startTCP(conn *socket.Conn) {
	p.clients.add(tcpClient{conn})
	go func() {
		defer p.clients.remove(tcpClient{conn})
		p.handler.ServeTCP(conn)
	}()
}
