//go:build !linux

package socket

import (
	"errors"
	"syscall"
	"time"
)

func recv(fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, err := syscall.Recvfrom(int(fd), p, int(flags))
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

func send(fd uintptr, p []byte) (int, syscall.Errno) {
	n, err := syscall.Write(int(fd), p)
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

// wakeMonitor has nothing to do here, where the scheduler is told of every call.
func wakeMonitor() {}

// Unheard is always false here: only Linux says when the peer last acknowledged.
func (c *Conn) Unheard(time.Duration) bool { return false }

func moveBulk(dst, src *Conn, limit int) (int, error) { return moveBuffered(dst, src, limit) }
