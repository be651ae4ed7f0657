package session

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/session/sasl"
)

// The handshake reply: frame length, protocol version, timeout, session, password.
const (
	timeoutOffset = 8
	sessionOffset = 12
	minHandshake  = 20
	maxHandshake  = 1024
)

// The start of every later reply: frame length, xid, zxid, error code.
const (
	replyXidOffset  = 4
	replyZxidOffset = 8
	replyCodeOffset = 16
	replyHeaderLen  = 20

	// eventXid stands in the header of an event.
	eventXid = -1
)

var errNotZooKeeper = errors.New("its reply is not ZooKeeper's; check the port")

// serverConn is one connection to a server, with fixes for the library's handling of it.
type serverConn struct {
	net.Conn
	session     *Session
	dialer      *dialer
	server      string
	handshakeBy time.Time
	login       sasl.Login // nil without SASL
	failed      func(error)
	restores    watchRestores

	closing sync.Once
	closed  chan struct{}
	// replies counts those that have begun to arrive. Events are not replies.
	replies atomic.Uint64

	// preparing holds a value while the mode is being found. After that, mode never changes.
	preparing chan struct{}
	mode      WatchMode

	// sending is held while a frame is written. It is taken before mu.
	sending       sync.Mutex
	handshakeSent bool
	libraryXid    uint32 // the latest

	mu       sync.Mutex
	requests map[uint32]*ownRequest      // by xid
	watches  map[string]*persistentWatch // by the server's path; changed only while sending is held too

	// Only the reading side touches these.
	handshakeDone bool
	in            *bufio.Reader // after the handshake
	unread        []byte        // what the library has not yet taken of the handshake reply or of header
	header        [replyHeaderLen]byte
	bodyLeft      int // of the reply that header starts
}

// Read lets the library have the handshake reply only after checking it, and
// looks at the header of each later reply.
func (c *serverConn) Read(p []byte) (int, error) {
	if !c.handshakeDone {
		if err := c.readHandshake(); err != nil {
			c.failed(err)
			return 0, err
		}
	}
	for len(c.unread) == 0 && c.bodyLeft == 0 {
		if err := c.readReplyHeader(); err != nil {
			return 0, err
		}
	}
	if len(c.unread) > 0 {
		n := copy(p, c.unread)
		c.unread = c.unread[n:]
		return n, nil
	}
	if err := c.extendDeadline(); err != nil {
		return 0, err
	}
	n, err := c.in.Read(p[:min(len(p), c.bodyLeft)])
	c.bodyLeft -= n
	return n, err
}

// The library waits two thirds of the timeout, by when the leader may already
// be expiring a session whose last ping a frozen follower never passed on.
// Pings go out every third, so this still leaves a reply over a quarter.
func (c *serverConn) extendDeadline() error {
	return c.Conn.SetReadDeadline(time.Now().Add(c.session.Timeout() * 6 / 10))
}

// readReplyHeader leaves the next header for the library, unless the reply is to a
// request of our own, or to one that must be sent again.
func (c *serverConn) readReplyHeader() error {
	if err := c.extendDeadline(); err != nil {
		return err
	}
	if _, err := io.ReadFull(c.in, c.header[:]); err != nil {
		return err
	}
	bodyLen := int(int32(binary.BigEndian.Uint32(c.header[:]))) - (replyHeaderLen - 4)
	if bodyLen < 0 {
		return errNotZooKeeper
	}
	if zxid := int64(binary.BigEndian.Uint64(c.header[replyZxidOffset:])); zxid > c.session.lastZxid.Load() {
		c.session.lastZxid.Store(zxid)
	}
	xid := binary.BigEndian.Uint32(c.header[replyXidOffset:])
	if int32(xid) != eventXid {
		c.replies.Add(1)
	}
	if request := c.takeRequest(xid); request != nil {
		return c.readOwnReply(request, bodyLen)
	}
	if restore := c.restores.answered(c.header[:]); restore != nil && bodyLen == 0 {
		time.AfterFunc(restore.pauses.Next(), func() {
			c.sending.Lock()
			defer c.sending.Unlock()
			c.send(c.sparePersistentWatches(restore.frame))
		})
		return nil
	}
	c.unread, c.bodyLeft = c.header[:], bodyLen
	return nil
}

func (c *serverConn) readOwnReply(request *ownRequest, bodyLen int) error {
	body := make([]byte, bodyLen)
	for rest := body; len(rest) > 0; {
		if err := c.extendDeadline(); err != nil {
			return err
		}
		n, err := c.in.Read(rest)
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	request.finish(int32(binary.BigEndian.Uint32(c.header[replyCodeOffset:])), body)
	return nil
}

func (c *serverConn) readHandshake() error {
	if err := c.Conn.SetReadDeadline(c.handshakeBy); err != nil {
		return err
	}
	frame := make([]byte, maxHandshake)
	if _, err := io.ReadFull(c.Conn, frame[:4]); err != nil {
		return err
	}
	// The library would take the "HTTP" of a web server for a gigabyte to allocate.
	size := 4 + uint64(binary.BigEndian.Uint32(frame))
	if size < minHandshake || size > maxHandshake {
		return errNotZooKeeper
	}
	if _, err := io.ReadFull(c.Conn, frame[4:size]); err != nil {
		return err
	}
	if id := int64(binary.BigEndian.Uint64(frame[sessionOffset:])); id != 0 {
		granted := int32(binary.BigEndian.Uint32(frame[timeoutOffset:]))
		if granted <= 0 {
			return errNotZooKeeper
		}
		if err := c.logIn(); err != nil {
			return err
		}
		c.session.id.Store(id)
		c.session.granted.Store(int64(time.Duration(granted) * time.Millisecond))
	}
	c.handshakeDone, c.unread = true, frame[:size]
	c.in = bufio.NewReader(c.Conn)
	return nil
}

// SetReadDeadline ignores the library's deadlines, because Read sets its own.
func (*serverConn) SetReadDeadline(time.Time) error { return nil }

// Write takes one whole frame, and never fails: the library deadlocks if a write
// fails while it is sending credentials again.
func (c *serverConn) Write(frame []byte) (int, error) {
	c.sending.Lock()
	defer c.sending.Unlock()
	if !c.handshakeSent {
		c.handshakeSent = true
		c.send(frame)
		return len(frame), nil
	}
	if xid := binary.BigEndian.Uint32(frame[requestXidOffset:]); int32(xid) > 0 {
		c.libraryXid = xid
	}
	c.restores.sent(frame, c.session.Timeout())
	c.send(c.sparePersistentWatches(frame))
	return len(frame), nil
}

// Close also ends the wait for our own requests.
func (c *serverConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

func (c *serverConn) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

// send turns a failure into a closed connection, which the reader then reports.
func (c *serverConn) send(frame []byte) {
	if _, err := c.Conn.Write(frame); err != nil {
		c.Close()
	}
}

func (c *serverConn) localAddr() netip.Addr {
	return c.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
}

func isClosed(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, net.ErrClosed)
}

// explain adds the likely causes to a failure whose own text does not give them.
func explain(server string, usesTLS bool, err error) error {
	closed := isClosed(err)
	var (
		untrusted x509.UnknownAuthorityError
		wrongName x509.HostnameError
		netErr    *net.OpError
	)
	switch {
	case errors.As(err, new(loginError)):
		return fmt.Errorf("the SASL login to %s failed: %w", server, err)
	case errors.As(err, &untrusted):
		return fmt.Errorf("%s has a certificate from an authority that we do not trust; give that authority's in --zk-tls-ca", server)
	case errors.As(err, &wrongName):
		return fmt.Errorf("%s: %w; name the server in --zk as its certificate does", server, wrongName)
	case errors.As(err, &netErr) && netErr.Op == "remote error": // a TLS alert
		return fmt.Errorf("%s rejected the TLS handshake (%w): it probably wants a client certificate from an authority that it trusts (--zk-tls-cert)", server, netErr.Err)
	case closed && usesTLS:
		return fmt.Errorf("%s closed the connection: it is not a TLS port, wants a client certificate (--zk-tls-cert), or has no quorum", server)
	case closed:
		return fmt.Errorf("%s closed the connection: it has no quorum, has too many connections from this address (maxClientCnxns), "+
			"is a TLS port (--zk-tls-ca), or holds older data than we have seen", server)
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("%s did not answer in time", server)
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%s refused the connection", server)
	default:
		return fmt.Errorf("%s: %w", server, err)
	}
}
