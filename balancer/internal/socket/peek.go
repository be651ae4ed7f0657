package socket

import (
	"syscall"
)

// State is what a read would find.
type State int

// The states of a connection.
const (
	Quiet State = iota
	HasData
	// Ended says that the peer sends no more. It may still be reading.
	Ended
	Broken
)

// Peek looks without reading or waiting. It may run beside a Read.
func (c *Conn) Peek() State {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fd < 0 {
		return Broken
	}
	return stateOf(uintptr(c.fd))
}

// Wait blocks like a read until the connection is not Quiet, but takes nothing.
func (c *Conn) Wait() (State, error) {
	state := Broken
	err := c.whenReadable(func(fd uintptr) bool {
		state = stateOf(fd)
		return state != Quiet
	})
	return state, err
}

// IsBroken reports whether the connection has been reset, even if input is left to read.
func (c *Conn) IsBroken() bool {
	broken := true
	_ = c.control(func(fd uintptr) { // fails only if it is closed
		_, err := syscall.Getpeername(int(fd))
		broken = err != nil
	})
	return broken
}

func stateOf(fd uintptr) State {
	var one [1]byte
	switch n, errno := recv(fd, one[:], syscall.MSG_PEEK); {
	case errno == syscall.EAGAIN:
		return Quiet
	case errno != 0:
		return Broken
	case n == 0:
		return Ended
	default:
		return HasData
	}
}
