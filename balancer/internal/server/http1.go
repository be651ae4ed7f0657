package server

import (
	"errors"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/http1"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// stopGrace is how long a client has to take its error response when the server stops.
const stopGrace = 200 * time.Millisecond

// http1Client is the state of one HTTP/1 connection.
type http1Client struct {
	port     *Port
	conn     *socket.Conn
	codec    *http1.ClientConn
	exchange Exchange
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
	p.server.Workers.Go(c.run)
}

func (c *http1Client) run() {
	c.serveRequests()
	c.exchange.Close()
	c.codec.Close()
	c.port.clients.remove(c)
	c.codec.Release()
	c.exchange.Release()
}

func (c *http1Client) serveRequests() {
	for {
		req, err := c.codec.ReadRequest()
		switch {
		case errors.Is(err, http1.ErrHTTP2):
			c.port.serveHTTP2(c.codec.Detach())
			return
		case err != nil:
			c.port.handler.RefuseHead(c.codec, err)
			return
		}
		c.exchange.Serve(req)
		if !c.codec.Finish(time.Now()) {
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
