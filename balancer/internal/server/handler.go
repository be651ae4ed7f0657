package server

import (
	"net/netip"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// Handler serves the clients of one port.
type Handler interface {
	// Open returns what answers the requests of a client.
	Open(Client) Exchange
	// RefuseHead answers what could not be read as a request, if the client can be told.
	RefuseHead(client message.Client, err error)
	// ServeTCP serves and closes a raw TCP connection. It must return soon after the server's context has ended.
	ServeTCP(*socket.Conn)
}

// Client is an HTTP/1 connection, or one stream of an HTTP/2 connection.
type Client struct {
	message.Client
	Peer   netip.AddrPort
	PeerIP string
	// WatchDisconnect is nil for HTTP/2. An HTTP/1 client that leaves is noticed only after a call
	// of it. That takes a goroutine, so it is for slow requests, and at most once for each.
	WatchDisconnect func()
}

// Exchange answers one client's requests, one at a time.
type Exchange interface {
	Serve(*message.Request)
	// Close follows the last request.
	Close()
	// Release is the last call, after which the exchange may be used for another client.
	Release()

	// Any goroutine may call the rest, and they do not wait.

	// ClientGone says that the client has reset its connection or stream.
	ClientGone()
	// ClientHalfClosed says that it sends no more. It may still be reading.
	ClientHalfClosed()
	// Cut gives up the open request and any later one, because the server is stopping.
	Cut()
}
