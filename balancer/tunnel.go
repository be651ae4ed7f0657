package balancer

import (
	"context"
	"net/http"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// serveTCP joins a client of a tcp:// upstream to an instance.
func (p *port) serveTCP(ctx context.Context, client *socket.Conn) {
	c := call{b: p.b, began: time.Now(), tunnel: true}
	result := outcome{client: client.RemoteAddr(), method: "TCP", host: p.service}
	defer c.record(&result)

	var server *socket.Conn
	if result.refusal = c.lookup(ctx, p.service); result.refusal == nil {
		server, result.refusal = c.connect(ctx)
	}
	if result.refusal != nil {
		// Raw TCP has no way to tell the client why, so the log does.
		if last := p.lastRefusal.Swap(result.refusal); last == nil || last.reason != result.refusal.reason {
			p.b.log.Warn("refusing TCP connections", "upstream", p.service, "reason", result.refusal.sentence)
		}
		client.Reset()
		return
	}
	p.lastRefusal.Store(nil)
	result.status = http.StatusOK
	result.bytes = join(ctx, client, server)
}

// serveConnect joins the client of a CONNECT request to an instance. The port that
// it asked for plays no part.
func (x *exchange) serveConnect() {
	server, refused := x.connect(x.conn.ctx)
	if refused != nil {
		x.refuse(refused)
		return
	}
	defer server.Close()
	if _, _, err := x.Hijack(); err != nil {
		x.refuse(refusalOf(err))
		return
	}
	defer x.conn.Close()
	x.outcome.status = http.StatusOK
	// If either write fails, join finds that connection broken.
	_, _ = x.conn.Write([]byte("HTTP/1.1 200 OK\r\n\r\n"))
	_, _ = server.Write(x.conn.unread)
	x.outcome.bytes = join(x.conn.ctx, x.conn.Conn, server)
}

// connect returns a new connection to whichever instance takes one.
func (c *call) connect(ctx context.Context) (server *socket.Conn, refused *refusal) {
	err := c.run(ctx, func() *failure {
		var err error
		if server, err = c.dial(ctx); err != nil {
			return &failure{err: err}
		}
		return nil
	})
	if err != nil {
		return nil, refusalOf(err)
	}
	return server, nil
}

func join(ctx context.Context, client, server *socket.Conn) int64 {
	defer context.AfterFunc(ctx, func() {
		client.Reset()
		server.Reset()
	})()
	return socket.Join(client, server)
}
