package http2

import (
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/limit"
)

// Only the windows of streams hold a peer back. The connection's window is refunded as data
// arrives, so that streams which are not read take nothing from the others.
const (
	connWindow = 1 << 30
	// A stream's window starts at defaultWindow. While memory is plentiful, it grows by windowGrowth
	// whenever all of it is passed on within maxRoundTrip. A slower peer is not held back by its window.
	maxStreamWindow = 1 << 20
	windowGrowth    = 4
	maxRoundTrip    = time.Second
	// refundPart is the part of a window that must have been consumed before the peer is told.
	refundPart = 4
)

// receiveWindow is how much a peer may still send, on a connection or a stream.
type receiveWindow struct {
	size, available int64
	consumed        int64 // and not yet refunded
}

func newWindow(size int64) receiveWindow { return receiveWindow{size: size, available: size} }

func (w *receiveWindow) take(n int64) (fits bool) {
	if n > w.available {
		return false
	}
	w.available -= n
	return true
}

// consume reports whether it is time for a WINDOW_UPDATE.
func (w *receiveWindow) consume(n int64) (due bool) {
	w.consumed += n
	return w.consumed >= w.size/refundPart
}

// sendWindowUpdate refunds what has been consumed, and gives the window a new size.
func (c *conn) sendWindowUpdate(id uint32, w *receiveWindow, size int64) {
	increment := w.consumed + size - w.size
	*w = receiveWindow{size: size, available: w.available + increment}
	if c.err == nil {
		_ = c.framer.WriteWindowUpdate(id, uint32(increment))
		c.flush()
	}
}

// refund notes that n bytes of the stream have been passed on.
func (s *stream) refund(n int64) {
	if n == 0 || s.gotEnd || s.err != nil {
		return
	}
	due, size := s.receive.consume(n), s.receive.size
	passed, larger := s.recent.add(n), min(windowGrowth*size, maxStreamWindow)
	if passed >= size && larger > size && s.usage.HasSpare(2*larger) {
		s.conn.sendWindowUpdate(s.id, &s.receive, larger)
	} else if due {
		s.conn.sendWindowUpdate(s.id, &s.receive, size)
	}
}

// recentBytes is a count that starts again after maxRoundTrip.
type recentBytes struct {
	since time.Time
	count int64
}

func (r *recentBytes) add(n int64) (count int64) {
	if now := time.Now(); now.Sub(r.since) > maxRoundTrip {
		*r = recentBytes{since: now}
	}
	r.count += n
	return r.count
}

// charge counts the stream's two buffers. A window that has grown counts as if they were full,
// because it cannot be taken back.
func (s *stream) charge() {
	size := s.waitingHead + int64(cap(s.arrived)+cap(s.lent))
	if s.receive.size > defaultWindow && !s.gotEnd {
		size = max(size, 2*s.receive.size)
	}
	if s.waitingHead > 0 {
		s.conn.waitingBytes += size - s.charged
	}
	s.usage.Charge(size - s.charged)
	s.charged = size
}

// chargeTo moves the stream's charge to a usage, or ends it if that is nil.
func (s *stream) chargeTo(usage *limit.Usage) {
	s.endWaiting()
	s.usage.Charge(-s.charged)
	s.usage, s.charged = usage, 0
	s.charge()
}
