package balancer

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/zksidecar/zksidecar/balancer/internal/http1"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
	"github.com/zksidecar/zksidecar/balancer/internal/server"
)

// port is the server.Handler of one port.
type port struct {
	*server.Port
	b *Balancer
	// lastTCPError is why the last raw TCP client was refused, if it was.
	lastTCPError atomic.Pointer[proxyerr.Error]
}

// exchanges are pooled, because each HTTP/2 request needs one, and so does each request of the
// many clients that keep no connection.
var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// Open implements server.Handler.
func (p *port) Open(client server.Client) server.Exchange {
	x := exchanges.Get().(*exchange)
	x.port = p
	x.client = client.Client
	x.peer, x.peerIP = client.Peer, client.PeerIP
	x.watchdog.reopen(x, client.WatchDisconnect)
	return x
}

// These and Serve implement server.Exchange.

func (x *exchange) ClientGone()       { x.watchdog.close(errClientGone) }
func (x *exchange) ClientHalfClosed() { x.watchdog.halfClose() }
func (x *exchange) Cut()              { x.watchdog.close(errStopping) }
func (x *exchange) Close()            { x.logins.close() }

func (x *exchange) Release() {
	x.client = nil
	exchanges.Put(x)
}

// RefuseHead implements server.Handler.
func (p *port) RefuseHead(client message.Client, err error) {
	var res *message.Response
	var body []byte
	if invalid, ok := errors.AsType[*message.InvalidError](err); ok {
		res, body = proxyerr.TextResponse(invalid.Status, invalid.Cause)
	} else if errors.Is(err, http1.ErrSlowHead) {
		p.b.clusters.nameless.errors[proxyerr.SlowHeaders].Add(1)
		res, body = proxyerr.New(proxyerr.SlowHeaders, "%v", err).Response(new(message.Request))
	} else {
		return
	}
	_ = client.Respond(res, message.Piece{Data: body, Last: true}) // a client that has gone needs no answer
}
