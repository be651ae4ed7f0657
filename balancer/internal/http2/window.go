package http2

// refundStep is how much must have been consumed before the peer is told. It is far below
// every window, so a peer is never left waiting for a refund that we hold back.
const refundStep = 64 << 10

// receiveWindow is how much a peer may still send, on a connection or a stream.
type receiveWindow struct {
	available int64
	consumed  int64 // and not yet refunded
}

func (w *receiveWindow) take(n int64) (fits bool) {
	if n > w.available {
		return false
	}
	w.available -= n
	return true
}

// consume returns the increment for a WINDOW_UPDATE, or 0 if it is too early for one.
func (w *receiveWindow) consume(n int64) (increment uint32) {
	w.consumed += n
	if w.consumed >= refundStep {
		increment = uint32(w.consumed)
		w.available += w.consumed
		w.consumed = 0
	}
	return increment
}

// refund notes that n bytes have left the connection's buffers.
func (c *conn) refund(n int64) { c.sendWindowUpdate(0, c.receive.consume(n)) }

// refund notes that n bytes of the stream have been passed on.
func (s *stream) refund(n int64) {
	s.conn.refund(n)
	if !s.gotEnd && s.err == nil {
		s.conn.sendWindowUpdate(s.id, s.receive.consume(n))
	}
}

func (c *conn) sendWindowUpdate(id, increment uint32) {
	if increment > 0 && c.err == nil {
		_ = c.framer.WriteWindowUpdate(id, increment)
		c.flush()
	}
}
