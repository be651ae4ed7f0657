package http2

import (
	"cmp"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"

	h2 "golang.org/x/net/http2"

	"github.com/zksidecar/zksidecar/balancer/internal/limit"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// A gRPC client has one connection for all its calls, so it may open many streams.
const maxClientStreams = 10_000

// goAwayWait is how long a client has to answer the PING after the first GOAWAY.
const goAwayWait = time.Second

// prefaceEnd is the part of a client's preface after what HTTP/1 reads as a head.
const prefaceEnd = "SM\r\n\r\n"

// Server is what a ClientConn calls.
type Server struct {
	// Handle serves a request, on a goroutine of its own.
	Handle func(*ClientStream)
	// SetBusy comes before the first of any number of concurrent calls of Handle, and may refuse
	// it. SetIdle follows the last. They must not wait.
	SetBusy func() (ok bool)
	SetIdle func(now time.Time)
}

// ClientConn is the connection of one client.
type ClientConn struct {
	conn
	server   Server
	handlers sync.WaitGroup

	// These are guarded by the mutex.
	running int // handlers
	// warned says that the first GOAWAY has been sent, and goingAway that the second has.
	warned, goingAway bool
	idleSince         time.Time
	idleTimer         *time.Timer
}

// NewClientConn takes over a connection on which HTTP/1 has found the start of a preface.
func NewClientConn(tcp *socket.Conn, unread []byte, server Server) *ClientConn {
	c := &ClientConn{server: server}
	c.input.unread = unread
	c.init(tcp, c, message.MaxRequestHead, h2.Setting{ID: h2.SettingMaxConcurrentStreams, Val: maxClientStreams})
	return c
}

// Serve returns when the connection is closed and its handlers have returned.
func (c *ClientConn) Serve() {
	giveUp := time.AfterFunc(message.HeadTimeout, c.closeUnlessStarted)
	defer giveUp.Stop()
	var end [len(prefaceEnd)]byte
	if _, err := io.ReadFull(&c.input, end[:]); err != nil || string(end[:]) != prefaceEnd {
		c.socket.Close()
		return
	}
	c.mu.Lock()
	c.idleSince = time.Now()
	c.idleTimer = time.AfterFunc(message.IdleTimeout, c.checkIdle)
	c.mu.Unlock()
	c.run()
	c.idleTimer.Stop()
	c.handlers.Wait()
}

func (c *ClientConn) closeUnlessStarted() {
	select {
	case <-c.started:
	default:
		c.socket.Close()
	}
}

func (c *ClientConn) checkIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch left := message.IdleTimeout - time.Since(c.idleSince); {
	case c.err != nil:
	case len(c.streams) > 0:
		c.idleTimer.Reset(message.IdleTimeout)
	case left > 0:
		c.idleTimer.Reset(left)
	default:
		c.goAway()
	}
}

// CloseWhenIdle tells the client to send no more requests, and closes the connection
// when the open ones have ended. Any goroutine may call it.
func (c *ClientConn) CloseWhenIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.goAway()
}

// SendGoAwayNow comes before a connection without requests is closed. It tells the client that those
// which are on their way may be sent again, unless that would have to wait.
func (c *ClientConn) SendGoAwayNow() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.flushing {
		_ = c.framer.WriteGoAway(c.lastID, h2.ErrCodeNo, nil)
		// If either fails, the client only sees the connection close.
		_ = c.socket.TCP().SetWriteDeadline(time.Now())
		_, _ = c.socket.Write(c.output.frames)
		c.output.frames = nil
	}
}

// GiveUpStreams tells the handlers of the open streams to end. They can still respond.
func (c *ClientConn) GiveUpStreams() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.streams {
		if s.onGiveUp != nil {
			s.onGiveUp(false)
		}
	}
}

// goAway refuses no request yet, because some may be on their way, and a client cannot send a
// streamed body again. They have all arrived when the PING is answered (RFC 9113, section 6.8).
func (c *ClientConn) goAway() {
	if c.warned {
		return
	}
	c.warned = true
	_ = c.framer.WriteGoAway(math.MaxInt32, h2.ErrCodeNo, nil)
	_ = c.framer.WritePing(false, [8]byte{})
	c.flush()
	time.AfterFunc(goAwayWait, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.refuseNewStreams()
	})
}

func (c *ClientConn) onPingAnswer() {
	if c.warned {
		c.refuseNewStreams()
	}
}

func (c *ClientConn) refuseNewStreams() {
	if c.goingAway || c.err != nil {
		return
	}
	c.goingAway = true
	_ = c.framer.WriteGoAway(c.lastID, h2.ErrCodeNo, nil)
	c.flush()
	if len(c.streams) == 0 {
		c.closeAfterOutput()
	}
}

func (c *ClientConn) onGoAway(*h2.GoAwayFrame) {} // it concerns only streams that we would open

func (c *ClientConn) onLastStream() {
	c.idleSince = time.Now()
	if c.goingAway {
		c.closeAfterOutput()
	}
}

// onStreamError counts a stream that was refused at its head as one that was opened.
func (c *ClientConn) onStreamError(id uint32) { c.lastID = max(c.lastID, id) }

func (c *ClientConn) onHeaders(_ *stream, f *h2.MetaHeadersFrame) error {
	switch id := f.StreamID; {
	case id%2 == 0:
		return errProtocol
	case id <= c.lastID && len(f.PseudoFields()) == 0:
		return nil // a trailer that has crossed with our reset
	case id == c.lastID:
		return h2.ConnectionError(h2.ErrCodeStreamClosed)
	case id < c.lastID:
		return errProtocol
	case c.goingAway, len(c.streams) >= maxClientStreams, c.running >= 2*maxClientStreams:
		// Handlers are counted too, because a stream that is reset closes before its own ends.
		return streamError(id, h2.ErrCodeRefusedStream)
	}
	s := new(ClientStream)
	length, ok := s.parse(f)
	if !ok {
		return streamError(f.StreamID, h2.ErrCodeProtocol)
	}
	s.init(&c.conn)
	s.open(f.StreamID)
	if err := s.onHead(length, f.StreamEnded()); err != nil {
		return err
	}
	if c.running == 0 && !c.server.SetBusy() {
		return streamError(s.id, h2.ErrCodeRefusedStream)
	}
	c.running++
	s.beginWaiting(s.req.Header.Size() + int64(len(s.req.Target)))
	c.handlers.Add(1)
	go c.serveStream(s)
	return nil
}

func (c *ClientConn) serveStream(s *ClientStream) {
	defer c.handlers.Done()
	c.server.Handle(s)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running--
	if c.running == 0 {
		c.server.SetIdle(time.Now())
	}
	if s.sentEnd {
		s.reset(h2.ErrCodeNo) // the client may stop sending (RFC 9113, section 8.1)
	} else {
		s.reset(h2.ErrCodeInternal)
	}
}

// ClientStream is the message.Client of one request.
type ClientStream struct {
	stream
	req     message.Request
	invalid error
}

// Request returns the head. An error is a *message.InvalidError, and the caller should Respond.
func (s *ClientStream) Request() (*message.Request, error) { return &s.req, s.invalid }

// parse reports whether a head follows the rules of HTTP/2.
func (s *ClientStream) parse(f *h2.MetaHeadersFrame) (length int64, ok bool) {
	req := &s.req
	*req = message.Request{Version: message.HTTP2, Method: f.PseudoValue("method"), Target: f.PseudoValue("path")}
	if f.Truncated {
		s.invalid = message.ErrLargeHead
		return message.UnknownLength, true
	}
	req.Header, ok = regularFields(f)
	if !ok {
		return 0, false
	}
	req.Host = cmp.Or(f.PseudoValue("authority"), req.Header.Get(message.Host))
	req.Header.Delete(message.Host)
	req.Header.Merge(message.Cookie, "; ") // as HTTP/1 needs them (RFC 9113, section 8.2.3)
	length, err := req.Header.TakeLength()
	req.Length = length
	if f.StreamEnded() {
		req.Length = 0
	}
	ok = err == nil && message.IsToken(req.Method) && message.IsHost(req.Host) && f.PseudoValue("protocol") == ""
	req.Proxied = req.Method == http.MethodConnect
	if req.Proxied {
		return length, ok
	}
	return length, ok && f.PseudoValue("scheme") != "" && message.IsTarget(req.Method, req.Target)
}

// OnGiveUp has notify called if the client resets the stream or its connection ends, and
// by GiveUpStreams. notify must not wait, or use the stream. Nil ends the calls.
func (s *ClientStream) OnGiveUp(notify func(reset bool)) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.onGiveUp = notify
	if notify != nil && s.err != nil {
		notify(true)
	}
}

// Respond implements message.Client.
func (s *ClientStream) Respond(res *message.Response, first message.Piece) error {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.wakeNext()
	s.endWaiting() // a refusal may need the reader, for more window
	s.fromHTTP1 = res.Version != message.HTTP2
	s.awaitOutput()
	if s.err != nil {
		return s.err
	}
	if !res.Interim() && message.HasNoBody(s.req.Method, res.Status) {
		first = message.Piece{Last: true}
	}
	c.encodeField(":status", strconv.Itoa(res.Status), message.HTTP2, false)
	c.encodeFields(res.Header, res.Version)
	s.writeBlock(isEmpty(first))
	return s.writePiece(first)
}

// ChargeTo implements message.Client.
func (s *ClientStream) ChargeTo(usage *limit.Usage) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.chargeTo(usage)
}

// InterruptReads implements message.Client.
func (s *ClientStream) InterruptReads(on bool) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.interrupted = on
	s.readable.Signal()
}

// Break implements message.Client. It passes on an instance's own reset, unless its code
// would tell the client that all is well, or that it may send the request again.
func (s *ClientStream) Break(cause error) {
	code := h2.ErrCodeInternal
	if reset, ok := errors.AsType[*ResetError](cause); ok && reset.Code != h2.ErrCodeNo && reset.Code != h2.ErrCodeRefusedStream {
		code = reset.Code
	}
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.reset(code)
}
