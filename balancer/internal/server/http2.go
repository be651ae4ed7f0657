package server

import (
	"context"

	"github.com/zksidecar/zksidecar/balancer/internal/http2"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// serveHTTP2 takes over a connection, which is still counted as the HTTP/1 client that it began as.
func (c *http1Client) serveHTTP2(conn *socket.Conn, unread []byte) {
	p, peerIP := c.port, conn.Peer().Addr().String()
	codec := http2.NewClientConn(conn, unread, http2.Server{
		Handle: func(stream *http2.ClientStream) {
			p.serveStream(stream, Client{Client: stream, Peer: conn.Peer(), PeerIP: peerIP})
		},
		SetBusy: c.idle.setBusy,
		SetIdle: c.idle.setIdle,
	})
	c.http2.Store(codec)
	defer context.AfterFunc(p.closing, codec.CloseWhenIdle)()
	defer context.AfterFunc(p.server.running, codec.GiveUpStreams)()
	codec.Serve()
}

func (p *Port) serveStream(stream *http2.ClientStream, client Client) {
	req, err := stream.Request()
	if err != nil {
		p.handler.RefuseHead(stream, err)
		return
	}
	exchange := p.handler.Open(client)
	stream.OnGiveUp(func(reset bool) {
		if reset {
			exchange.ClientGone()
		} else {
			exchange.Cut()
		}
	})
	exchange.Serve(req)
	stream.OnGiveUp(nil)
	exchange.Close()
	exchange.Release()
}
