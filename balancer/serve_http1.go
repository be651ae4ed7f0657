package balancer

import (
	"errors"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/http1"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// stopGrace is how long a client has to take its error response when the balancer stops.
const stopGrace = 200 * time.Millisecond

// http1Client is the state of one HTTP/1 connection. It is pooled, because many clients
// open a connection for each request.
type http1Client struct {
	exchange
	conn      *socket.Conn
	codec     *http1.ClientConn
	ownLogins logins
}

var http1Clients = sync.Pool{New: func() any {
	c := new(http1Client)
	c.logins = &c.ownLogins
	c.watchdog.onSlow = func() { c.codec.OnDisconnect(c.disconnected) }
	return c
}}

// startHTTP serves a connection, which is HTTP/1 until it shows itself to be HTTP/2.
func (p *port) startHTTP(conn *socket.Conn) {
	c := http1Clients.Get().(*http1Client)
	c.conn, c.codec = conn, http1.NewClientConn(conn)
	if conn.Peer().Addr() != c.peer.Addr() {
		c.peerIP = conn.Peer().Addr().String()
	}
	c.open(p, c.codec, conn.Peer(), c.peerIP)
	p.clients.add(c)
	p.b.workers.start(c.run)
}

func (c *http1Client) run() {
	c.serveRequests()
	c.logins.close()
	c.codec.Close()
	c.port.clients.remove(c)
	c.codec.Release()
	http1Clients.Put(c)
}

func (c *http1Client) serveRequests() {
	for {
		req, err := c.codec.ReadRequest()
		switch {
		case errors.Is(err, http1.ErrHTTP2):
			c.port.serveHTTP2(c.codec.Detach())
			return
		case err != nil:
			c.port.refuseHead(c.codec, err)
			return
		}
		c.serve(req)
		if !c.codec.Finish(time.Now()) {
			return
		}
	}
}

func (c *http1Client) disconnected(reset bool) {
	if reset {
		c.watchdog.close(errClientGone)
	} else {
		c.watchdog.halfClose()
	}
}

func (c *http1Client) enter(now stage) {
	if now >= closingIdle {
		c.codec.CloseWhenIdle()
	}
	if now == cutting {
		c.watchdog.close(errStopping)
		time.AfterFunc(stopGrace, c.conn.Reset)
	}
}

// refuseHead answers what could not be read as a request, if the client can be told.
func (p *port) refuseHead(client message.Client, err error) {
	var res *message.Response
	var body []byte
	if invalid, ok := errors.AsType[*message.InvalidError](err); ok {
		res, body = textResponse(invalid.Status, invalid.Cause)
	} else if errors.Is(err, http1.ErrSlowHead) {
		p.b.clusters.nameless.errors[slowHeaders].Add(1)
		res, body = newError(slowHeaders, "%v", err).response(new(message.Request))
	} else {
		return
	}
	_ = client.Respond(res, message.Piece{Data: body, Last: true}) // a client that has gone needs no answer
}
