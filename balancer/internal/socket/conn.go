// Package socket gives the balancer what net.TCPConn does not: a look at a
// connection without reading from it, waiting without a buffer in hand, and
// copying inside the kernel.
package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// Conn is a TCP connection. One goroutine may read while another writes, but
// unlike net.Conn it does not take two readers or two writers at once.
type Conn struct {
	net.Conn
	tcp *net.TCPConn
	raw syscall.RawConn

	// The callbacks for raw are bound once and talk through these fields, since
	// a closure for each call would be an allocation.
	in, out       transfer
	receive, send func(fd uintptr) bool
	peek          func(fd uintptr)
	peeked        State
	borrowed      *Buffer // taken by receive for Await
}

type transfer struct {
	buf   []byte
	limit int // for a read without buf
	n     int
	errno syscall.Errno
}

// New takes over an open connection.
func New(tcp *net.TCPConn) *Conn {
	raw, _ := tcp.SyscallConn() // fails only for a nil connection
	c := &Conn{Conn: tcp, tcp: tcp, raw: raw}
	c.receive, c.send = c.tryReceive, c.trySend
	c.peek = func(fd uintptr) { c.peeked = stateOf(fd) }
	return c
}

func (c *Conn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	c.in = transfer{buf: p}
	return c.finishRead()
}

// Await waits for data, and only then takes a buffer to read up to limit bytes
// into, so that an idle connection holds none. Unless it fails, the caller
// releases the buffer.
func (c *Conn) Await(limit int) (*Buffer, int, error) {
	c.in = transfer{limit: min(limit, BufferSize)}
	n, err := c.finishRead()
	buf := c.borrowed
	c.borrowed = nil
	if err != nil && buf != nil {
		buf.Release()
		buf = nil
	}
	return buf, n, err
}

func (c *Conn) finishRead() (int, error) {
	err := c.raw.Read(c.receive)
	c.in.buf = nil
	switch {
	case err != nil:
		return 0, asOp("read", err)
	case c.in.errno != 0:
		return 0, c.failure("read", c.in.errno)
	case c.in.n == 0:
		return 0, io.EOF
	}
	return c.in.n, nil
}

func (c *Conn) tryReceive(fd uintptr) bool {
	if c.in.buf != nil {
		c.in.n, c.in.errno = recv(fd, c.in.buf, 0)
		return c.in.errno != syscall.EAGAIN
	}
	buf := NewBuffer()
	if c.in.n, c.in.errno = recv(fd, buf[:c.in.limit], 0); c.in.errno == syscall.EAGAIN {
		buf.Release()
		return false
	}
	c.borrowed = buf
	return true
}

func (c *Conn) Write(p []byte) (int, error) {
	c.out = transfer{buf: p}
	err := c.raw.Write(c.send)
	c.out.buf = nil
	switch {
	case err != nil:
		return c.out.n, asOp("write", err)
	case c.out.errno != 0:
		return c.out.n, c.failure("write", c.out.errno)
	}
	return c.out.n, nil
}

func (c *Conn) trySend(fd uintptr) bool {
	for c.out.n < len(c.out.buf) {
		var n int
		if n, c.out.errno = send(fd, c.out.buf[c.out.n:]); c.out.errno != 0 {
			return c.out.errno != syscall.EAGAIN
		}
		c.out.n += n
	}
	return true
}

// CloseWrite tells the peer that nothing more will be sent.
func (c *Conn) CloseWrite() error { return c.tcp.CloseWrite() }

// Reset closes the connection so that the peer sees an error, not an end.
func (c *Conn) Reset() {
	_ = c.tcp.SetLinger(0) // fails only if it is closed already
	c.Close()
}

// State is what a read would find.
type State int

// The states of a connection.
const (
	Quiet State = iota
	HasData
	Closed
)

// Peek looks without reading or waiting. It may run beside a Read, but not
// beside another Peek.
func (c *Conn) Peek() State {
	if c.raw.Control(c.peek) != nil {
		return Closed
	}
	return c.peeked
}

// Wait blocks like a read until the connection is not Quiet, but takes nothing.
func (c *Conn) Wait() (state State, err error) {
	err = c.raw.Read(func(fd uintptr) bool {
		state = stateOf(fd)
		return state != Quiet
	})
	return state, err
}

func stateOf(fd uintptr) State {
	var one [1]byte
	switch n, errno := recv(fd, one[:], syscall.MSG_PEEK); {
	case errno == syscall.EAGAIN:
		return Quiet
	case errno != 0 || n == 0:
		return Closed
	default:
		return HasData
	}
}

func (c *Conn) failure(op string, errno syscall.Errno) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: os.NewSyscallError(op, errno)}
}

// asOp renames a RawConn's error. net/http tells a lost client from a bad request
// by the name of the operation.
func asOp(op string, err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		failed.Op = op
	}
	return err
}
