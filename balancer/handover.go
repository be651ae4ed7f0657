package balancer

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// handOver gives a connection to net/http, beginning with the bytes that were
// already read from it.
func (p *port) handOver(ctx context.Context, conn *socket.Conn, unread []byte) {
	p.b.handovers.Add(1)
	p.b.connections.add()
	handed := &handedConn{Conn: conn, port: p, ctx: ctx, unread: unread}
	handed.release = sync.OnceFunc(p.b.connections.done)
	select {
	case p.b.handover.conns <- handed:
	case <-p.b.handover.closed:
		handed.Close()
	}
}

// handover is the listener from which net/http accepts.
type handover struct {
	conns  chan *handedConn
	closed chan struct{}
	once   sync.Once
}

func newHandover() *handover {
	return &handover{conns: make(chan *handedConn), closed: make(chan struct{})}
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handover) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *handover) Addr() net.Addr { return &net.TCPAddr{} }

// handedConn is a client's connection in the care of net/http.
type handedConn struct {
	*socket.Conn
	port    *port
	ctx     context.Context // ends when the balancer stops
	unread  []byte
	release func()

	used     atomic.Bool // a request has reached the handler
	serving  atomic.Bool // a request's head has been read, and its response is not done
	midHead  atomic.Bool // part of a request's head has been read
	midBody  atomic.Bool // the last request was answered before its body had ended
	upgraded atomic.Bool // it has switched to another protocol
}

type handedConnKey struct{}

func connOf(r *http.Request) *handedConn { return r.Context().Value(handedConnKey{}).(*handedConn) }

func (c *handedConn) setState(state http.ConnState) {
	c.serving.Store(state == http.StateActive || state == http.StateHijacked)
	c.midHead.Store(false)
}

// Read also answers a head that comes too slowly, which net/http would drop
// without a word.
func (c *handedConn) Read(p []byte) (n int, err error) {
	if c.midBody.Load() {
		return 0, io.EOF // net/http would wait for the rest for ever; Close has limits
	}
	if len(c.unread) > 0 {
		n = copy(p, c.unread)
		if c.unread = c.unread[n:]; len(c.unread) == 0 {
			c.unread = nil
		}
	} else {
		n, err = c.Conn.Read(p)
	}
	switch {
	case c.serving.Load():
	case n > 0:
		c.midHead.Store(true)
	case errors.Is(err, os.ErrDeadlineExceeded) && c.midHead.Swap(false):
		c.port.b.fleet.nameless.refused(slowHeaders)
		_, _ = c.Write(refuse(slowHeaders, "the request's headers took more than %v to arrive", headerTimeout).wire(false, true))
		_ = c.CloseWrite() // net/http may add a 400 for the half line that it holds
	}
	return n, err
}

// reclaim takes the connection from net/http, with the bytes that it had read ahead.
func (c *handedConn) reclaim(w http.ResponseWriter) (*bufio.ReadWriter, error) {
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	ahead, _ := buffered.Peek(buffered.Reader.Buffered())
	c.unread = slices.Concat(ahead, c.unread)
	return buffered, nil
}

func (c *handedConn) Close() error {
	defer c.release()
	switch {
	case !c.serving.Load():
	case c.ctx.Err() != nil:
		c.Reset() // or a response that ends with its connection would look whole
	case c.upgraded.Load(): // a client that only sends has to learn that nobody listens
	case c.midBody.Load() || c.Peek() == socket.HasData:
		c.Linger()
	}
	return c.Conn.Close()
}
