package http1

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// InstanceConn is a connection to an instance. From Send to Finish it is the
// message.Instance of one request.
type InstanceConn struct {
	reader
	defaultHost string

	req   *message.Request
	first message.Piece
	// sendRequest is the method of that name, bound once. unsent says that Receive must call it.
	sendRequest func() error
	unsent      bool
	body        framing
	res         message.Response
	// sent is set only by the first write of a request, which no other goroutine makes.
	sent, answering, answered bool

	flags atomic.Uint32
}

// The flags of an InstanceConn, which several goroutines set.
const (
	wholeRequest = 1 << iota // it has all been written
	halfClosed
	aborted
)

// NewInstanceConn takes over a connection.
func NewInstanceConn(stream socket.Stream) *InstanceConn {
	c := &InstanceConn{reader: reader{stream: stream, lenient: true}, defaultHost: stream.TCP().Peer().String()}
	c.sendRequest = c.writeRequest
	return c
}

// Send implements message.Instance. It takes a piece that the kernel has room for.
func (c *InstanceConn) Send(req *message.Request, first message.Piece) (taken bool, err error) {
	c.req, c.first = req, message.Piece{}
	c.sent, c.answering, c.answered = false, false, false
	taken = len(first.Data) <= socket.BufferSize
	if taken {
		c.first = first
	}
	c.unsent = c.first.Last
	if c.unsent {
		return taken, nil
	}
	return taken, c.writeRequest()
}

func (c *InstanceConn) writeRequest() error {
	c.unsent = false
	out := newOutput()
	defer out.release()
	c.body = out.addRequest(c.req, c.defaultHost)
	out.addPiece(c.first, c.body)
	n, err := c.stream.WriteIfQuiet(out.bytes)
	c.sent = n > 0
	if errors.Is(err, socket.ErrNotQuiet) {
		return message.ErrStale
	}
	if err == nil && c.first.Last {
		c.requestEnded()
	}
	return err
}

// WriteBody implements message.Instance.
func (c *InstanceConn) WriteBody(piece message.Piece) error {
	out := newOutput()
	defer out.release()
	err := out.send(piece, c.body, func(p []byte, _ bool) (err error) {
		if len(p) > 0 {
			_, err = c.stream.Write(p)
		}
		return err
	})
	if err == nil && piece.Last {
		c.requestEnded()
	}
	return err
}

func (c *InstanceConn) requestEnded() {
	if c.flags.Or(wholeRequest)&halfClosed != 0 {
		_ = c.stream.CloseWrite() // if the instance has gone, Receive says so
	}
}

// Receive implements message.Instance.
func (c *InstanceConn) Receive() (*message.Response, error) {
	c.forgetHead(&c.res.Header)
	if err := c.readHead(); err != nil {
		return nil, err
	}
	chunked, err := parseResponse(&c.res, view(c.head), c.req.Method)
	if err != nil {
		return nil, err
	}
	if c.res.Status == http.StatusSwitchingProtocols && !c.req.Header.Has(message.Upgrade) {
		return nil, message.Invalid("it switched protocols without being asked")
	}
	c.answered = c.res.Status >= http.StatusOK
	c.startBody(c.res.Length, chunked)
	return &c.res, nil
}

func (c *InstanceConn) readHead() error {
	for {
		whole, err := c.takeHead(message.MaxResponseHead)
		c.answering = c.answering || len(c.head) > 0
		start := view(c.head[:min(len(c.head), len("HTTP/"))])
		switch {
		case whole:
			return nil
		case err != nil:
			return message.Invalid("its headers exceed 1 MiB")
		case start != "HTTP/"[:len(start)] && start != "\r":
			line, _ := cutLine(view(c.head))
			return parseStatusLine(&c.res, line)
		case c.unsent:
			err = c.fill(c.sendRequest)
		default:
			err = c.fill(nil)
		}
		if errors.Is(err, io.EOF) {
			return errClosed
		} else if err != nil {
			return err
		}
	}
}

var errClosed = errors.New("it closed the connection")

// Progress implements message.Instance.
func (c *InstanceConn) Progress() (sent, answering bool) { return c.sent, c.answering }

// HalfClose implements message.Instance.
func (c *InstanceConn) HalfClose() {
	if c.flags.Or(halfClosed)&(wholeRequest|halfClosed) == wholeRequest {
		_ = c.stream.CloseWrite() // if the instance has gone, Receive says so
	}
}

// Unacked implements message.Instance.
func (c *InstanceConn) Unacked(d time.Duration) bool { return c.stream.TCP().Unacked(d) }

// Abort implements message.Instance.
func (c *InstanceConn) Abort() {
	c.flags.Or(aborted)
	c.stream.Close()
}

// Finish ends the current request, and reports whether the connection can take another.
// If not, it is closed.
func (c *InstanceConn) Finish() (reusable bool) {
	reusable = c.flags.CompareAndSwap(wholeRequest, 0) && c.answered && c.state == bodyEnded && !c.res.Close && len(c.unread) == 0
	c.req = nil
	c.first = message.Piece{}
	c.unread = nil
	c.answered = false
	c.releaseBuffer()
	c.forgetHead(&c.res.Header)
	if !reusable {
		c.Abort()
	}
	return reusable
}

// Detach ends HTTP on the connection, and returns what was read beyond the last head.
func (c *InstanceConn) Detach() (_ socket.Stream, unread []byte) {
	c.answered = false // so that Finish closes it
	return c.stream, bytes.Clone(c.unread)
}
