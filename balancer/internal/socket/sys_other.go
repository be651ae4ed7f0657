//go:build !linux

package socket

import (
	"errors"
	"net"
	"syscall"
	"time"
)

const sendNow, sendMore = 0, 0

func recv(fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, err := syscall.Recvfrom(int(fd), p, int(flags))
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

func send(fd uintptr, p []byte, _ uintptr) (int, syscall.Errno) {
	n, err := syscall.Write(int(fd), p)
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

func shutDownWrites(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_WR) }

func closeNow(fd int) { _ = syscall.Close(fd) }

func limitUnsent(uintptr) {}

// wakeMonitor has nothing to do here, where the scheduler is told of every call.
func wakeMonitor() {}

func (c *Conn) acknowledgements() ackState { return ackState{} }

// Move moves what src has next, up to limit bytes. Unless arrived is nil, it is told the
// number of bytes between the read and the write.
func Move(dst, src *Conn, limit int, arrived func(n int)) (int, error) {
	return moveBuffered(dst, src, limit, arrived)
}

// Listener accepts connections.
type Listener struct{ tcp *net.TCPListener }

// NewListener takes over a listening socket.
func NewListener(tcp *net.TCPListener) (*Listener, error) { return &Listener{tcp}, nil }

// AwaitFirstBytes does nothing here.
func (l *Listener) AwaitFirstBytes(bool) {}

// Accept waits for a connection. After Close it returns net.ErrClosed. While hasRoom is
// false it returns EMFILE, and connections stay in the kernel's queue.
func (l *Listener) Accept(hasRoom func() bool) (*Conn, error) {
	if l.tcp.SetDeadline(time.Time{}) == nil && !hasRoom() { // the first fails after Close
		return nil, syscall.EMFILE
	}
	tcp, err := l.tcp.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return New(tcp), nil
}

// Close ends a waiting Accept.
func (l *Listener) Close() error { return l.tcp.Close() }
