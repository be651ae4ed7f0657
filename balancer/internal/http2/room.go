package http2

import (
	"container/list"

	h2 "golang.org/x/net/http2"

	"github.com/zksidecar/zksidecar/balancer/internal/limit"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// A stream that cannot write is woken only for the thing that it lacks, so that thousands of
// them cost the others nothing. Those that wait for the connection are woken one at a time: a
// writer calls wakeNext before it waits or returns.

// room is how much data may be sent now.
func (s *stream) room() int {
	return int(max(0, min(s.sendWindow, s.conn.sendWindow, int64(maxOutput-s.conn.output.size()))))
}

// awaitWindow waits until there may be room for data, or the stream has failed.
func (s *stream) awaitWindow() {
	switch {
	case s.sendWindow <= 0:
		s.wait(nil)
	case s.conn.sendWindow <= 0:
		s.wait(&s.conn.needWindow)
	default:
		s.wait(&s.conn.needOutput)
	}
}

// awaitOutput waits until there is room for a head, or the stream or its connection has failed.
func (s *stream) awaitOutput() {
	for c := s.conn; s.err == nil && c.err == nil && c.output.size() >= maxOutput; {
		s.wait(&c.needOutput)
	}
}

// wait waits for a signal, in a queue unless that is nil. It releases the mutex meanwhile.
func (s *stream) wait(queue *list.List) {
	c := s.conn
	c.wakeNext()
	var cost int64 // a stream of HTTP/2 has charged its own buffers
	if s.fromHTTP1 {
		cost = socket.UnreadCost
	}
	stall := s.usage.BlockWrite(cost, s.cut)
	if queue == nil {
		s.writable.Wait()
	} else {
		place := queue.PushBack(s)
		s.writable.Wait()
		queue.Remove(place)
	}
	c.mu.Unlock() // cut needs it
	stall.End()
	c.mu.Lock()
}

// cut ends the stream to free memory. It takes the mutex itself.
func (s *stream) cut() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.sendReset(h2.ErrCodeEnhanceYourCalm)
	s.fail(limit.ErrMemory)
}

// wakeNext wakes the first stream of each queue that can go on.
func (c *conn) wakeNext() {
	if c.output.size() >= maxOutput && c.err == nil {
		return
	}
	wakeFirst(&c.needOutput)
	if c.sendWindow > 0 {
		wakeFirst(&c.needWindow)
	}
}

func wakeFirst(queue *list.List) {
	if first := queue.Front(); first != nil {
		first.Value.(*stream).writable.Broadcast()
	}
}
