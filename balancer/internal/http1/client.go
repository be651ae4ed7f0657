package http1

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/limit"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// http2Preface is how a client begins HTTP/2, as far as that looks like a request.
const http2Preface = "PRI * HTTP/2.0\r\n\r\n"

var (
	// ErrHTTP2 says that the client speaks HTTP/2. Detach returns the rest of its preface.
	ErrHTTP2 = errors.New("the client speaks HTTP/2")
	// ErrSlowHead says that a head did not arrive within message.HeadTimeout.
	ErrSlowHead = fmt.Errorf("the request's headers took more than %v to arrive", message.HeadTimeout)

	errIdle = errors.New("the connection has no request, and is to be closed")
)

// ClientConn is the connection of one client. From ReadRequest to Finish it is the
// message.Client of that request.
//
// Its read deadline only wakes the reader, which then looks at the clock and at the flags
// below. So a busy connection seldom pays for moving a timer.
type ClientConn struct {
	reader
	conn *socket.Conn
	req  message.Request

	idleSince time.Time // the end of the latest request
	keepAlive bool      // another request may follow
	body      framing
	broken    bool

	detaching sync.Mutex // keeps CloseWhenIdle from setting a deadline on a tunnel
	detached  bool

	interrupted, closeWhenIdle atomic.Bool
	watcher                    disconnectWatcher
}

var clientConns = sync.Pool{New: func() any { return new(ClientConn) }}

// NewClientConn takes over a connection.
func NewClientConn(conn *socket.Conn) *ClientConn {
	c := clientConns.Get().(*ClientConn)
	*c = ClientConn{reader: reader{stream: conn, head: c.head[:0]}, conn: conn, req: message.Request{Header: c.req.Header}}
	c.idleSince = time.Now()
	c.wakeAt(c.idleSince.Add(message.IdleTimeout))
	return c
}

func (c *ClientConn) wakeAt(t time.Time) { _ = c.conn.SetReadDeadline(t) } // if it is closed, the read says so

// wakeNow makes a waiting read look at its flags.
func (c *ClientConn) wakeNow() { c.wakeAt(time.Unix(1, 0)) }

// wasWoken reports whether a read that has no time limit must look at its flags and go on.
func (c *ClientConn) wasWoken(err error) bool {
	woken := socket.IsDeadline(err)
	if woken {
		c.wakeAt(time.Now().Add(message.IdleTimeout))
	}
	return woken
}

// CloseWhenIdle makes ReadRequest fail instead of waiting for a request to begin. Any
// goroutine may call it.
func (c *ClientConn) CloseWhenIdle() {
	c.detaching.Lock()
	defer c.detaching.Unlock()
	c.closeWhenIdle.Store(true)
	if !c.detached {
		c.wakeNow()
	}
}

// ReadRequest waits for the next head. After ErrSlowHead or a *message.InvalidError the
// caller should Respond.
func (c *ClientConn) ReadRequest() (*message.Request, error) {
	c.forgetHead(&c.req.Header)
	c.req.Reset()
	c.keepAlive = false
	err := c.readHead()
	if err == nil && string(c.head) == http2Preface {
		err = ErrHTTP2
	} else if err == nil {
		err = parseRequest(&c.req, view(c.head))
	}
	c.watcher.begin(err == nil && c.req.Length == 0, len(c.unread) > len(crlf))
	if err != nil {
		return nil, err
	}
	// What follows a CONNECT may be meant for the tunnel, even if that is refused.
	c.keepAlive = keepsAlive(c.req.Version, c.req.Header) && c.req.Method != http.MethodConnect
	c.startBody(c.req.Length, c.req.Length == message.UnknownLength)
	if c.state == bodyEnded {
		c.releaseBuffer()
	}
	return &c.req, nil
}

func (c *ClientConn) readHead() error {
	var deadline time.Time // of a head that has begun
	for {
		whole, err := c.takeHead(message.MaxRequestHead)
		switch {
		case whole:
			return nil
		case err != nil:
			return message.ErrLargeHead
		case len(c.head) == 0 && c.closeWhenIdle.Load():
			return errIdle
		case len(c.head) > 0:
			if err := checkStart(view(c.head[:min(len(c.head), maxKeptHead)])); err != nil {
				return err
			}
			if deadline.IsZero() {
				deadline = time.Now().Add(message.HeadTimeout)
				c.wakeAt(deadline)
			}
		}
		switch err := c.fillHead(); {
		case err == nil:
		case errors.Is(err, io.EOF) && len(c.head) > 0:
			return message.Invalid("the request ends inside its headers")
		case !socket.IsDeadline(err):
			return err
		case time.Now().Before(deadline):
			c.wakeAt(deadline)
		case deadline.IsZero() && time.Since(c.idleSince) < message.IdleTimeout:
			c.wakeAt(c.idleSince.Add(message.IdleTimeout))
		case len(c.head) > 0:
			return ErrSlowHead
		default:
			return errIdle
		}
	}
}

// fillHead waits for more of a head, and charges the part that has come.
func (c *ClientConn) fillHead() error {
	if len(c.head) > 0 {
		usage, size := c.conn.Usage(), int64(cap(c.head))
		usage.Charge(size)
		defer usage.Charge(-size)
	}
	return c.fill(nil)
}

// ChargeTo implements message.Client.
func (c *ClientConn) ChargeTo(usage *limit.Usage) { c.conn.ChargeTo(usage) }

// ReadBody implements message.Client.
func (c *ClientConn) ReadBody(wait bool) (message.Piece, error) {
	for {
		interrupted := wait && c.interrupted.Load()
		piece, err := c.reader.ReadBody(wait && !interrupted)
		if piece.Last {
			c.requestEnded()
		} else if interrupted && err == nil && len(piece.Data) == 0 {
			return piece, message.ErrInterrupted
		}
		if !c.wasWoken(err) {
			return piece, err
		}
	}
}

// InterruptReads implements message.Client.
func (c *ClientConn) InterruptReads(on bool) {
	c.interrupted.Store(on)
	if on {
		c.wakeNow()
	}
}

// Respond implements message.Client. A response that comes before the end of the request
// ends the connection, unless the rest of that request is to be read.
func (c *ClientConn) Respond(res *message.Response, first message.Piece) error {
	out := newOutput()
	defer out.release()
	if res.Interim() {
		if c.req.Version == message.HTTP10 {
			return nil
		}
		out.addResponse(res, &c.req, true)
		return c.write(out.bytes, false)
	}
	c.body, c.keepAlive = out.addResponse(res, &c.req, c.keepAlive && !res.Close && (res.TakesRest || c.watcher.hasWholeRequest()))
	if res.Status == http.StatusSwitchingProtocols {
		return c.write(out.bytes, false)
	}
	return out.send(first, c.body, c.write)
}

// WriteBody implements message.Client.
func (c *ClientConn) WriteBody(piece message.Piece) error {
	out := newOutput()
	defer out.release()
	return out.send(piece, c.body, c.write)
}

func (c *ClientConn) write(p []byte, last bool) (err error) {
	if !last || c.keepAlive {
		if len(p) > 0 {
			_, err = c.conn.Write(p)
		}
		return err
	}
	_, err = c.conn.WriteLast(p)
	if c.req.Length != 0 {
		_ = c.conn.CloseWrite() // Close may come late, after the upload has been stopped
	}
	return err
}

// Break implements message.Client. Close does the rest.
func (c *ClientConn) Break(error) {
	c.keepAlive = false
	c.broken = true
}

// Finish ends the current request, and reports whether another may follow.
func (c *ClientConn) Finish(now time.Time) bool {
	c.idleSince = now
	c.stopWatching()
	c.releaseBuffer()
	return c.keepAlive && c.watcher.hasWholeRequest()
}

// Detach ends HTTP/1 on the connection, and returns what was read beyond the last head.
func (c *ClientConn) Detach() (_ *socket.Conn, unread []byte) {
	c.stopWatching()
	c.detaching.Lock()
	defer c.detaching.Unlock()
	c.wakeAt(time.Time{})
	c.keepAlive = false
	c.detached = true
	unread = bytes.Clone(c.unread)
	c.unread = nil
	return c.conn, unread
}

// Close closes the connection without losing the last response.
func (c *ClientConn) Close() {
	midRequest := len(c.head) > 0 && !c.watcher.hasWholeRequest()
	switch {
	case c.detached:
	case c.broken && c.body == byClosing:
		c.conn.Reset() // a plain close is how such a body says that it is whole
	case midRequest, len(c.unread) > 0, c.conn.Peek() == socket.HasData:
		c.conn.Linger()
	}
	c.conn.Close()
	c.unread = nil
	c.releaseBuffer()
}

// Release lets another connection use the memory of a closed one. No other goroutine may
// still have c.
func (c *ClientConn) Release() {
	c.forgetHead(&c.req.Header)
	clientConns.Put(c)
}
