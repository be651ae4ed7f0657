package server

import (
	"container/list"
	"errors"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/http1"
	"github.com/zksidecar/zksidecar/balancer/internal/http2"
	"github.com/zksidecar/zksidecar/balancer/internal/limit"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// stopGrace is how long a client has to take its error response when the server stops.
const stopGrace = 200 * time.Millisecond

// connectionCost is the memory of a client's connection, with its goroutine and its socket.
const connectionCost = 12 << 10

// http1Client is the state of one connection that has begun as HTTP/1.
type http1Client struct {
	port     *Port
	conn     *socket.Conn
	codec    *http1.ClientConn
	exchange Exchange
	idle     idleState
	tracked  *list.Element                    // in Server.httpClients
	http2    atomic.Pointer[http2.ClientConn] // nil unless that has taken over
}

// startHTTP serves a connection, which is HTTP/1 until it shows itself to be HTTP/2.
func (p *Port) startHTTP(conn *socket.Conn) {
	c := &http1Client{port: p, conn: conn, codec: http1.NewClientConn(conn)}
	c.exchange = p.handler.Open(Client{
		Client:          c.codec,
		Peer:            conn.Peer(),
		PeerIP:          conn.Peer().Addr().String(),
		WatchDisconnect: func() { c.codec.OnDisconnect(c.disconnected) },
	})
	p.clients.add(c)
	p.server.track(c)
	p.server.Workers.Go(c.run)
}

func (c *http1Client) run() {
	usage := c.port.server.config.Limiter.Clients
	usage.Charge(connectionCost)
	defer usage.Charge(-connectionCost)
	c.serveRequests(usage)
	c.exchange.Close()
	c.codec.Close()
	c.port.server.untrack(c)
	c.port.clients.remove(c)
	c.codec.Release()
	c.exchange.Release()
}

func (c *http1Client) serveRequests(betweenRequests *limit.Usage) {
	for {
		c.codec.ChargeTo(betweenRequests)
		req, err := c.codec.ReadRequest()
		switch {
		case errors.Is(err, http1.ErrHTTP2):
			c.serveHTTP2(c.codec.Detach())
			return
		case err != nil:
			c.port.handler.RefuseHead(c.codec, err)
			return
		}
		if !c.idle.setBusy() {
			return
		}
		c.exchange.Serve(req)
		now := time.Now()
		c.idle.setIdle(now)
		if !c.codec.Finish(now) {
			return
		}
	}
}

func (c *http1Client) disconnected(reset bool) {
	if reset {
		c.exchange.ClientGone()
	} else {
		c.exchange.ClientHalfClosed()
	}
}

func (c *http1Client) enter(now stage) {
	if now >= closingIdle {
		c.codec.CloseWhenIdle()
	}
	if now == cutting {
		c.exchange.Cut()
		time.AfterFunc(stopGrace, c.conn.Reset)
	}
}
