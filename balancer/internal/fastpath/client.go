// Package fastpath relays plain HTTP/1.1 without allocating.
//
// It takes only a request that has arrived whole, and that leaves no room for two
// readings. Any other is ErrUnusual before a byte has gone on, and belongs to
// net/http. It moves bytes and decides nothing: where a request goes, and whether
// it goes again, is its caller's business.
package fastpath

import (
	"bytes"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// gatherTime is how long the pieces of a request may take to arrive. A slower one is
// unusual, so that net/http streams it and holds it to its limits.
const gatherTime = 250 * time.Millisecond

// Client is the connection of one client. Its methods are for one goroutine.
type Client struct {
	conn    *socket.Conn
	lookout lookout
	// deadlineSet is when Expect set the read deadline, or zero if it has changed since.
	deadlineSet time.Time
	// work is nil between requests, so that an idle client costs little.
	*work
}

// work is the memory of a request in progress.
type work struct {
	in     *socket.Buffer
	unread []byte // within in, from the start of the current request
	size   int    // of the current request

	request  Request
	question []byte // the request as the instance gets it
	response response
	pair     pair
	// These are taken only when the response comes. Most then go out without a wait,
	// so that the same two buffers serve all clients and stay in the processor's cache.
	replies, out *socket.Buffer
}

var spareWork = sync.Pool{New: func() any { return new(work) }}

// NewClient wraps a connection, of which up to a buffer may already have been read.
func NewClient(conn *socket.Conn, unread []byte, watch Watch) *Client {
	c := &Client{conn: conn, lookout: lookout{Watch: watch, conn: conn}}
	if len(unread) > 0 {
		in := socket.NewBuffer()
		c.begin(in, copy(in[:], unread))
	}
	return c
}

// begin takes charge of a buffer that holds n bytes from the client.
func (c *Client) begin(in *socket.Buffer, n int) {
	c.work = spareWork.Get().(*work)
	c.in = in
	c.resume(in[:n])
}

// Expect sets the read deadline for the next request, to within a second. A busy
// connection thus seldom pays for moving a timer.
func (c *Client) Expect(within time.Duration) {
	if c.deadlineSet.IsZero() || time.Since(c.deadlineSet) > time.Second {
		c.deadlineSet = time.Now()
		_ = c.conn.SetReadDeadline(c.deadlineSet.Add(within)) // if it is closed, Next says so
	}
}

// Next waits for a request, until the connection's read deadline. The caller ends
// each request that it gets with Done or Decline.
func (c *Client) Next() (*Request, error) {
	for c.work == nil {
		in, n, err := c.conn.Await(socket.BufferSize)
		if err != nil {
			return nil, err
		}
		c.begin(in, n)
	}
	if err := c.gather(); err != nil {
		return nil, err
	}
	c.lookout.start()
	return &c.request, nil
}

func (c *Client) gather() (err error) {
	for first := true; ; first = false {
		if c.size, err = c.request.parse(view(c.unread)); !errors.Is(err, errIncomplete) {
			return err
		}
		if first {
			c.deadlineSet = time.Time{}
			_ = c.conn.SetReadDeadline(time.Now().Add(gatherTime)) // if it is closed, the read says so
			c.unread = c.in[:copy(c.in[:], c.unread)]
		}
		if len(c.unread) == len(c.in) {
			return ErrUnusual
		}
		n, err := c.conn.Read(c.in[len(c.unread):])
		if err != nil {
			return ErrUnusual // net/http knows what to say of a slow or a cut request
		}
		c.unread = c.in[:len(c.unread)+n]
	}
}

// Ask sends the request to an instance, and reads the head of its response. After
// a failure it reports how far it came, and unless the instance was answering it may
// be called again. With socket.ErrNotQuiet, nothing was sent.
func (c *Client) Ask(instance *socket.Conn, edits Edits) (sent, answering bool, err error) {
	c.pair = pair{client: c.conn, instance: instance}
	c.question = c.request.appendTo(c.question[:0], edits)
	replies, n, err := instance.Ask(c.question)
	if err != nil {
		return instance.Written() > 0, false, err
	}
	c.replies, c.out = replies, socket.NewBuffer()
	c.response = response{
		wire: &c.pair, buf: replies[:], unread: replies[:n], out: c.out[:0],
		headOnly: c.request.Method == http.MethodHead, fields: c.response.fields,
	}
	return true, true, c.response.readHead()
}

// Relay passes on the response that Ask has found. If closing, the client is told
// that the connection ends with it.
func (c *Client) Relay(closing bool) Result { return c.response.relay(closing) }

// Done ends the current request. Expect must come before the next.
func (c *Client) Done() {
	if c.lookout.stop() {
		c.deadlineSet = time.Time{}
	}
	if c.replies != nil {
		c.out.Release()
		c.replies.Release()
		c.replies, c.out, c.response.unusual = nil, nil, nil
	}
	c.resume(c.unread[c.size:])
}

// resume notes the bytes at which the next request begins. Some clients follow a
// body with an empty line.
func (c *Client) resume(at []byte) {
	if c.unread = bytes.TrimPrefix(at, []byte(crlf)); len(c.unread) == 0 {
		c.Release()
	}
}

// Decline ends the current request without having served it, so that it counts as
// unread.
func (c *Client) Decline() { c.lookout.stop() }

// Unread returns a copy of the bytes that have been read and not served.
func (c *Client) Unread() []byte { return bytes.Clone(c.unread) }

// Release gives up the client's memory. It does not close the connection.
func (c *Client) Release() {
	if c.work != nil {
		c.in.Release()
		spareWork.Put(c.work)
		c.work = nil
	}
}

// pair is the wire between two sockets.
type pair struct{ client, instance *socket.Conn }

func (p *pair) Read(b []byte) (int, error) { return p.instance.Read(b) }

func (p *pair) Write(b []byte) (int, error) {
	n, err := p.client.Write(b)
	if err != nil {
		return n, errors.Join(socket.ErrWrite, err)
	}
	return n, nil
}

func (p *pair) pass(n int64) (int64, error) { return socket.CopyN(p.client, p.instance, n) }
