package http2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

const (
	// lateSettings is how long to wait for SETTINGS before asking for them with a request.
	lateSettings = 250 * time.Millisecond
	// maxUnreadHeads bounds the interim responses that wait for a slow client.
	maxUnreadHeads = 32
)

var errNoHTTP2 = errors.New("it closed the connection instead of starting HTTP/2")

// InstanceConn is a connection to an instance.
type InstanceConn struct {
	conn
	scheme, defaultHost string
	ended               chan struct{}

	// These are guarded by the mutex.
	waiting   map[uint32]*InstanceStream // for their final heads
	goingAway bool
}

// NewInstanceConn takes over a connection. Run must follow.
func NewInstanceConn(stream socket.Stream) *InstanceConn {
	c := &InstanceConn{scheme: "https", defaultHost: stream.TCP().Peer().String(), ended: make(chan struct{}), waiting: map[uint32]*InstanceStream{}}
	if _, plain := stream.(*socket.Conn); plain {
		c.scheme = "http"
	}
	_, _ = io.WriteString(&c.output, h2.ClientPreface) // it does not fail
	c.init(stream, c, message.MaxResponseHead, h2.Setting{ID: h2.SettingEnablePush, Val: 0})
	return c
}

// Run returns when the connection is closed.
func (c *InstanceConn) Run() {
	defer close(c.ended)
	c.run()
}

// AwaitSettings waits until the instance has shown that it is alive, and said how many
// streams it takes. Some servers say nothing before their first request. They get one
// that is harmless, because a caller's request would be lost on a frozen instance.
func (c *InstanceConn) AwaitSettings(ctx context.Context) error {
	late := time.NewTimer(lateSettings)
	defer late.Stop()
	for {
		select {
		case <-c.started:
			return nil
		case <-c.ended:
			return errNoHTTP2
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-late.C:
			probe := c.NewStream()
			defer probe.Abort()
			// A failure ends the connection.
			_, _ = probe.Send(&message.Request{Method: http.MethodOptions, Target: "/"}, message.Piece{Last: true})
		}
	}
}

// Limit returns how many streams the instance takes at once. ok is false if the connection
// will never take another. It takes none while its window is used up, which uploads that the
// instance does not read can do for good.
func (c *InstanceConn) Limit() (limit int, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sendWindow <= 0 {
		return 0, c.isUsable()
	}
	return c.peerMaxStreams, c.isUsable()
}

func (c *InstanceConn) isUsable() bool {
	return c.err == nil && !c.goingAway && !c.closing && c.lastID < math.MaxInt32-2
}

// Unacked reports whether the instance's host has been silent for d.
func (c *InstanceConn) Unacked(d time.Duration) bool { return c.socket.TCP().Unacked(d) }

// Close ends the connection and its streams.
func (c *InstanceConn) Close() { c.socket.Close() }

func (c *InstanceConn) onStreamError(id uint32) {
	if s := c.waiting[id]; s != nil {
		s.answering = true
	}
}

func (c *InstanceConn) onLastStream() {}

func (c *InstanceConn) onPingAnswer() {} // we send none

func (c *InstanceConn) onGoAway(f *h2.GoAwayFrame) {
	c.goingAway = true
	for id, s := range c.streams {
		if id > f.LastStreamID {
			s.fail(fmt.Errorf("%w with GOAWAY (%v)", message.ErrRefused, f.ErrCode))
		}
	}
}

func (c *InstanceConn) onHeaders(open *stream, f *h2.MetaHeadersFrame) error {
	if f.StreamID > c.lastID {
		return errProtocol
	}
	if open == nil {
		return nil // it has crossed with our reset
	}
	return c.waiting[f.StreamID].onResponse(f)
}

// InstanceStream is the message.Instance of one request.
type InstanceStream struct {
	stream
	owner     *InstanceConn
	headOnly  bool
	answering bool
	interim   []*message.Response
	final     message.Response
}

// NewStream returns a stream that Send opens. Abort must end it, even after a whole response.
func (c *InstanceConn) NewStream() *InstanceStream {
	s := &InstanceStream{owner: c}
	s.init(&c.conn)
	s.usage = c.socket.TCP().Usage()
	return s
}

// Send implements message.Instance.
func (s *InstanceStream) Send(req *message.Request, first message.Piece) (taken bool, err error) {
	c := s.owner
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.wakeNext()
	s.fromHTTP1 = req.Version != message.HTTP2
	s.awaitOutput()
	if s.err != nil {
		return false, s.err
	}
	if !c.isUsable() || len(c.streams) >= c.peerMaxStreams {
		return false, fmt.Errorf("%w, because its connection is full or closing", message.ErrRefused)
	}
	authority := cmp.Or(req.Host, c.defaultHost)
	pseudo := len(":method:scheme:authority:path") + len(req.Method) + len(c.scheme) + len(authority) + len(req.Target) + 4*fieldOverhead
	if int64(pseudo)+sizeOf(req.Header) > c.peerMaxFields {
		return false, message.ErrTooLargeForPeer
	}
	s.open((c.lastID + 1) | 1)
	c.waiting[s.id] = s
	s.headOnly = req.Method == http.MethodHead

	c.encodeField(":method", req.Method, req.Version, false)
	c.encodeField(":scheme", c.scheme, message.HTTP2, false)
	c.encodeField(":authority", authority, req.Version, false)
	c.encodeField(":path", req.Target, req.Version, false)
	c.encodeFields(req.Header, req.Version)
	s.writeBlock(isEmpty(first))
	if len(first.Data) > s.room() {
		return false, nil
	}
	return true, s.writePiece(first)
}

func (s *InstanceStream) onResponse(f *h2.MetaHeadersFrame) error {
	code := f.PseudoValue("status")
	status, err := strconv.Atoi(code)
	header, _ := regularFields(f) // servers pass on what applications wrote for HTTP/1
	if err != nil || len(code) != 3 || status < http.StatusContinue || status == http.StatusSwitchingProtocols || f.Truncated {
		return streamError(s.id, h2.ErrCodeProtocol)
	}
	res := message.Response{Version: message.HTTP2, Status: status, Reason: http.StatusText(status), Header: header}
	s.answering = true
	s.readable.Signal()
	if res.Interim() {
		if f.StreamEnded() || len(s.interim) == maxUnreadHeads {
			return streamError(s.id, h2.ErrCodeProtocol)
		}
		s.interim = append(s.interim, new(res))
		return nil
	}
	length, err := res.Header.TakeLength()
	switch {
	case err != nil:
		return streamError(s.id, h2.ErrCodeProtocol)
	case s.headOnly || message.HasNoBody("", status):
		length = message.UnknownLength // any DATA is dropped
	case length != message.UnknownLength || !f.StreamEnded():
		res.Length = length
	}
	s.final = res
	return s.onHead(length, f.StreamEnded())
}

// Receive implements message.Instance.
func (s *InstanceStream) Receive() (*message.Response, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	for len(s.interim) == 0 && !s.gotHead && s.err == nil {
		s.readable.Wait()
	}
	if len(s.interim) > 0 {
		res := s.interim[0]
		s.interim = s.interim[1:]
		return res, nil
	}
	if s.gotHead {
		return &s.final, nil
	}
	if reset, ok := errors.AsType[*ResetError](s.err); ok && reset.Code == h2.ErrCodeRefusedStream {
		return nil, fmt.Errorf("%w with %v", message.ErrRefused, reset.Code)
	}
	return nil, s.err
}

// Progress implements message.Instance.
func (s *InstanceStream) Progress() (sent, answering bool) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return s.id != 0, s.answering
}

// HalfClose implements message.Instance.
func (*InstanceStream) HalfClose() {}

// Unacked implements message.Instance.
func (s *InstanceStream) Unacked(d time.Duration) bool { return s.owner.Unacked(d) }

// Abort implements message.Instance.
func (s *InstanceStream) Abort() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	delete(s.owner.waiting, s.id)
	s.reset(h2.ErrCodeCancel)
}
