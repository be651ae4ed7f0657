package http2

import (
	"errors"
	"sync"

	h2 "golang.org/x/net/http2"

	"github.com/zksidecar/zksidecar/balancer/internal/limit"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

// ResetError says that the peer ended a stream with RST_STREAM.
type ResetError struct{ Code h2.ErrCode }

func (e *ResetError) Error() string { return "it reset the stream with " + e.Code.String() }

// Cancelled reports whether the peer no longer wanted the stream, as a gRPC server says
// when a call's deadline has passed.
func (e *ResetError) Cancelled() bool { return e.Code == h2.ErrCodeCancel }

var errAborted = errors.New("the stream was given up")

// stream is what the streams of clients and of instances have in common. Methods that
// are not exported need the connection's mutex.
type stream struct {
	conn *conn
	id   uint32
	// readable is signalled when there is something to read, or the stream has failed.
	readable sync.Cond
	// writable is signalled when there may be room to write, or the stream has failed.
	writable sync.Cond
	err      error
	onGiveUp func(reset bool) // must not wait, or use the connection

	gotHead, gotEnd bool
	// arrived has yet to be read, and lent was returned by the latest read.
	arrived, lent []byte
	trailer       message.Header
	missing       int64 // of a body that has a length
	receive       receiveWindow
	recent        recentBytes // that have been passed on
	interrupted   bool

	sentEnd    bool
	sendWindow int64
	fromHTTP1  bool // is where the body that it sends comes from

	usage   *limit.Usage // nil while nobody pays for it
	charged int64
	// waitingHead is 0, except for a client's stream that no service has admitted or refused yet.
	waitingHead int64
}

// init must come before any other goroutine has the stream.
func (s *stream) init(c *conn) {
	s.conn = c
	s.readable.L = &c.mu
	s.writable.L = &c.mu
}

func (s *stream) open(id uint32) {
	c := s.conn
	s.id = id
	s.sendWindow = c.peerStreamWindow
	s.receive = newWindow(defaultWindow)
	c.streams[id] = s
	c.lastID = id
}

// forget removes a stream on which no more frames are due.
func (s *stream) forget() {
	if c := s.conn; c.streams[s.id] != nil {
		delete(c.streams, s.id)
		if len(c.streams) == 0 {
			c.side.onLastStream()
		}
	}
}

// fail ends the stream. What has arrived can still be read.
func (s *stream) fail(err error) {
	if s.err != nil {
		return
	}
	s.err = err
	s.forget()
	s.readable.Signal()
	s.writable.Broadcast()
	if s.onGiveUp != nil {
		s.onGiveUp(true)
	}
}

// sendReset tells the peer that the stream has ended, if it is still open.
func (s *stream) sendReset(code h2.ErrCode) {
	if c := s.conn; c.streams[s.id] != nil {
		_ = c.framer.WriteRSTStream(s.id, code)
		c.flush()
	}
}

// reset ends the stream from our side, if it is still open, and drops what has arrived.
func (s *stream) reset(code h2.ErrCode) {
	s.sendReset(code)
	s.onGiveUp = nil
	s.chargeTo(nil)
	if len(s.arrived) > 0 {
		s.arrived = nil
		s.gotEnd = false
	}
	if s.err == nil && s.gotEnd && s.sentEnd {
		s.err = errAborted // nobody can be waiting
	}
	s.fail(errAborted)
}

// onHead takes note of a final head, whose body has the given length.
func (s *stream) onHead(length int64, last bool) error {
	s.missing = length
	if last {
		if err := s.onEnd(); err != nil {
			return err
		}
	}
	s.gotHead = true
	return nil
}

func (s *stream) onData(f *h2.DataFrame) error {
	data := f.Data()
	switch {
	case s.gotEnd:
		return streamError(s.id, h2.ErrCodeStreamClosed)
	case !s.gotHead, s.missing != message.UnknownLength && int64(len(data)) > s.missing,
		f.StreamEnded() && int64(len(data)) < s.missing:
		return streamError(s.id, h2.ErrCodeProtocol)
	case !s.receive.take(int64(f.Length)):
		return streamError(s.id, h2.ErrCodeFlowControl)
	case s.missing != message.UnknownLength:
		s.missing -= int64(len(data))
	}
	s.refund(int64(int(f.Length) - len(data)))
	s.arrived = appendPooled(s.arrived, data)
	s.charge()
	s.readable.Signal()
	if f.StreamEnded() {
		return s.onEnd()
	}
	return nil
}

func (s *stream) onTrailer(f *h2.MetaHeadersFrame) error {
	if s.gotEnd {
		return streamError(s.id, h2.ErrCodeStreamClosed)
	}
	trailer, ok := regularFields(f)
	if _, strict := s.conn.side.(*ClientConn); strict && !ok || !f.StreamEnded() || f.Truncated || len(f.PseudoFields()) > 0 {
		return streamError(s.id, h2.ErrCodeProtocol)
	}
	s.trailer = trailer
	return s.onEnd()
}

func (s *stream) onEnd() error {
	if s.missing > 0 {
		return streamError(s.id, h2.ErrCodeProtocol)
	}
	s.gotEnd = true
	if s.sentEnd {
		s.forget()
	}
	s.readable.Signal()
	return nil
}

// ReadBody implements message.Body.
func (s *stream) ReadBody(wait bool) (message.Piece, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	releasePooled(s.lent)
	s.lent = nil
	s.charge()
	for wait && len(s.arrived) == 0 && !s.gotEnd && s.err == nil {
		if s.interrupted {
			return message.Piece{}, message.ErrInterrupted
		}
		s.readable.Wait()
	}
	s.arrived, s.lent = nil, s.arrived
	s.refund(int64(len(s.lent)))
	s.charge()
	if s.gotEnd {
		return message.Piece{Data: s.lent, Last: true, Trailer: s.trailer}, nil
	}
	return message.Piece{Data: s.lent}, s.err
}

// WriteBody implements message.Body.
func (s *stream) WriteBody(piece message.Piece) error {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return s.writePiece(piece)
}

func (s *stream) writePiece(piece message.Piece) error {
	c := s.conn
	defer c.wakeNext()
	for data := piece.Data; len(data) > 0 && !s.sentEnd; {
		n := min(len(data), s.room(), defaultFrameSize)
		if s.err != nil {
			return s.err
		}
		if n == 0 {
			s.awaitWindow()
			continue
		}
		s.sendWindow -= int64(n)
		c.sendWindow -= int64(n)
		last := piece.Last && n == len(data) && len(piece.Trailer) == 0
		_ = c.framer.WriteData(s.id, last, data[:n])
		data = data[n:]
		s.wrote(last)
	}
	switch {
	case s.sentEnd, !piece.Last:
	case s.err != nil:
		return s.err
	case sizeOf(piece.Trailer) > c.peerMaxFields:
		s.sendReset(h2.ErrCodeInternal)
		s.fail(message.ErrTooLargeForPeer)
		return s.err
	case len(piece.Trailer) > 0:
		c.encodeFields(piece.Trailer, message.HTTP2) // a trailer's strings are never views
		s.writeBlock(true)
	default:
		_ = c.framer.WriteData(s.id, true, nil)
		s.wrote(true)
	}
	return nil
}

// wrote follows each frame of the stream.
func (s *stream) wrote(last bool) {
	s.conn.flush()
	s.sentEnd = last
	if last && s.gotEnd {
		s.forget()
	}
}

// isEmpty reports whether a body has nothing in it, so that its head ends the stream.
func isEmpty(first message.Piece) bool {
	return first.Last && len(first.Data) == 0 && len(first.Trailer) == 0
}
