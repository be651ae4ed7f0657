package dnsserver

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/base/wait"
)

const (
	// maxConnections bounds the open TCP connections. More are closed at once.
	maxConnections = 256
	// tcpTimeout is how long a caller may take to send a query or to take a reply.
	tcpTimeout = 10 * time.Second
	// acceptPause follows a failed accept, as when descriptors have run out.
	acceptPause = 50 * time.Millisecond
)

// serveTCP returns when the listener closes.
func (s *Server) serveTCP(ctx context.Context) {
	failing := false
	for {
		conn, err := s.tcp.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil && !failing {
			s.log.Warn("cannot accept DNS connections", "error", err)
		}
		failing = err != nil
		switch {
		case failing:
			wait.Sleep(ctx, acceptPause)
		case s.counters.connections.Load() >= maxConnections:
			s.counters.connectionsRefused.Add(1)
			conn.Close()
		default:
			s.counters.connections.Add(1)
			s.tasks.Go(func() {
				defer s.counters.connections.Add(-1)
				s.serveConn(ctx, conn)
			})
		}
	}
}

// serveConn answers the queries on one connection. A caller may send several
// without waiting, and gets each reply when it is ready (RFC 7766).
func (s *Server) serveConn(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var waiting sync.WaitGroup
	defer waiting.Wait() // a caller that has closed its sending half still gets its replies

	from := caller{
		addr:  unmap(conn.RemoteAddr().(*net.TCPAddr).AddrPort()),
		asked: conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap(),
		tcp:   true,
	}
	framed := &dns.Conn{Conn: conn}
	send := func(response []byte) { // one whole message a write, so goroutines need no lock
		_ = conn.SetWriteDeadline(time.Now().Add(tcpTimeout))
		if _, err := framed.Write(response); err != nil {
			s.counters.unsent.Add(1)
			conn.Close()
		}
	}
	for {
		_ = conn.SetReadDeadline(time.Now().Add(tcpTimeout))
		packet, err := framed.ReadMsgHeader(nil)
		if err != nil {
			return
		}
		switch response, postponed := s.latest.Load().handlePacket(nil, packet, from); {
		case postponed != nil:
			waiting.Go(func() { send(postponed(ctx)) })
		case response != nil:
			send(response)
		default:
			return
		}
	}
}
