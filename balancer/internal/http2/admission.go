package http2

// A client's request may wait a few seconds before a service pays for it: for the service's first
// listing, or for room. Until then, the usage of its connection pays. Such waits end by themselves,
// so in a shortage the connection is simply not read. Its admitted streams wait too.

const (
	// waitingCost is the memory of a stream and its goroutine, without its head and body.
	waitingCost = 10 << 10
	// fewWaitingBytes never hold up a connection.
	fewWaitingBytes = 128 << 10
)

// beginWaiting is for a client's new stream, whose head has the given size.
func (s *stream) beginWaiting(headBytes int64) {
	s.usage = s.conn.socket.TCP().Usage()
	s.waitingHead = waitingCost + headBytes
	s.charge()
}

// endWaiting gives back the stream's charge, if it was waiting.
func (s *stream) endWaiting() {
	if s.waitingHead == 0 {
		return
	}
	s.usage.Charge(-s.charged)
	s.conn.waitingBytes -= s.charged
	s.usage, s.charged, s.waitingHead = nil, 0, 0
	s.conn.fewerWaiting.Signal()
}

// awaitAdmissions holds up the reader while waiting streams have more memory than there is room for.
func (c *conn) awaitAdmissions() {
	for c.waitingBytes > fewWaitingBytes && !c.socket.TCP().Usage().HasSpare(0) {
		c.fewerWaiting.Wait()
	}
}
