package balancer

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/http1"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// ServeTCP joins a client of a tcp:// upstream to an instance.
func (p *port) ServeTCP(client *socket.Conn) {
	c := call{b: p.b, opts: p.b.opts.Load(), began: time.Now(), need: needTCP}
	result := outcome{client: client.Peer(), method: "TCP", host: p.Service}
	defer c.record(&result)

	var server *tunnelConn
	err := c.lookup(p.Service)
	if err == nil {
		err = c.admit(2, 0)
	}
	if err == nil {
		client.ChargeTo(c.cluster().usage)
		c.identifyClient(result.client.Addr(), &message.Request{})
		server, err = c.openTunnel()
	}
	if err != nil {
		client.Reset()
		if own, ok := errors.AsType[*proxyerr.Error](err); ok {
			result.err = own
			p.logTCPError(own)
		}
		return
	}
	defer server.release()
	p.lastTCPError.Store(nil)
	result.status = http.StatusOK
	result.bytes = c.join(client, server.conn)
}

// logTCPError logs a change of reason, because raw TCP has no way to tell the client.
func (p *port) logTCPError(err *proxyerr.Error) {
	if last := p.lastTCPError.Swap(err); last == nil || last.Reason != err.Reason {
		p.b.log.Warn("refusing TCP connections", "upstream", p.Service, "reason", err.Sentence)
	}
}

// serveConnect joins the client of a CONNECT request to an instance. The port that
// it asked for plays no part.
func (x *exchange) serveConnect() {
	server, err := x.call.openTunnel()
	if err != nil {
		x.fail(err)
		return
	}
	defer server.release()
	x.watchdog.stop()
	client, early := x.client.(*http1.ClientConn).Detach()
	// If either write fails, join finds that connection broken.
	_, _ = client.Write([]byte("HTTP/1.1 200 OK\r\n\r\n"))
	_, _ = server.conn.Write(early)
	x.outcome.status = http.StatusOK
	x.outcome.bytes = x.call.join(client, server.conn)
}

// switchProtocols joins the two connections after a 101, which only HTTP/1 has.
func (x *exchange) switchProtocols() {
	x.track()
	// If a write fails, join finds that connection broken.
	_ = x.client.Respond(&x.res, message.Piece{})
	x.upload.wait()
	x.watchdog.stop()
	client, fromClient := x.client.(*http1.ClientConn).Detach()
	server, fromServer := x.lease.HTTP1.Detach()
	_, _ = client.Write(fromServer)
	_, _ = server.Write(fromClient)
	x.outcome.status = x.res.Status
	x.outcome.bytes = int64(len(fromServer)) + x.call.join(client, server)
}

// openTunnel returns a new connection to whichever instance takes one.
func (c *call) openTunnel() (server *tunnelConn, err error) {
	err = c.run(func() *failure {
		var err error
		server, err = c.dialTunnel()
		if err != nil {
			return &failure{err: err}
		}
		return nil
	})
	return server, err
}

func (c *call) join(client, server socket.Stream) int64 {
	defer context.AfterFunc(c.b.running, func() {
		client.TCP().Reset()
		server.TCP().Reset()
	})()
	if lease := c.candidates.snapshot.PrimaryLease; lease != nil {
		server = leasedStream{server, lease}
	}
	return socket.Join(client, server)
}

// leasedStream writes to a primary only while the caller's lease lasts. The next snapshot closes
// the tunnel too, but a process that wakes from a pause could write before there is one.
type leasedStream struct {
	socket.Stream
	lease *catalog.Lease
}

func (s leasedStream) Write(p []byte) (int, error) {
	if !s.lease.Valid() {
		s.TCP().Reset()
		return 0, errInstanceLeft
	}
	return s.Stream.Write(p)
}
