package balancer

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
)

// stream is a connection to an instance as net/http gets it. It hides any TLS, so
// that net/http takes it for the plain stream that it is told it is.
type stream struct {
	duplex
	// upgraded says that HTTP is over, so that no answer is still to come.
	upgraded atomic.Bool
	closed   chan struct{}
	// settled is closed once an HTTP/2 instance's limits are in force.
	settled           chan struct{}
	closing, settling sync.Once
}

type duplex interface {
	net.Conn
	CloseWrite() error
}

func newStream(conn duplex) *stream {
	return &stream{duplex: conn, closed: make(chan struct{}), settled: make(chan struct{})}
}

// settingsAck is the HTTP/2 frame that acknowledges the peer's SETTINGS.
const settingsAck = "\x00\x00\x00\x04\x01\x00\x00\x00\x00"

// Write drops what an instance no longer takes, and leaves it to Read to tell of
// that. Its answer may have come first, and net/http would throw it away.
func (s *stream) Write(p []byte) (int, error) {
	if string(p) == settingsAck {
		s.settling.Do(func() { close(s.settled) })
	}
	n, err := s.duplex.Write(p)
	if (errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)) && !s.upgraded.Load() {
		return len(p), nil
	}
	return n, err
}

func (s *stream) Close() error {
	s.closing.Do(func() { close(s.closed) })
	return s.duplex.Close()
}
