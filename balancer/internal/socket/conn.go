// Package socket gives the balancer what net.TCPConn does not: a look at a
// connection without reading from it, waiting without a buffer in hand, and
// copying inside the kernel.
package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// Conn is a TCP connection. One goroutine may read while others write, but
// unlike net.Conn it does not take two readers at once.
type Conn struct {
	net.Conn
	tcp *net.TCPConn
	raw syscall.RawConn

	// The callbacks for raw are bound once and talk through these fields, since
	// a closure for each call would be an allocation.
	in, out       transfer
	receive, send func(fd uintptr) bool
	borrowed      *Buffer // taken by receive for Await
	streak        int     // reads since the last that had to wait

	writing sync.Mutex // held for the length of a Write
	sending sync.Mutex // guards reset, and is held only around calls that do not wait
	// reset says that a write met a reset. The kernel tells of that once, and then
	// gives a reader what looks like a plain end.
	reset bool
}

type transfer struct {
	buf      []byte
	limit    int    // for a read without buf
	question []byte // to be written before a read
	n        int
	err      error
}

// New takes over an open connection.
func New(tcp *net.TCPConn) *Conn {
	raw, _ := tcp.SyscallConn() // fails only for a nil connection
	c := &Conn{Conn: tcp, tcp: tcp, raw: raw}
	c.receive, c.send = c.tryReceive, c.trySend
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
	return c.finishAwait()
}

// ErrNotQuiet says that the peer had closed or spoken before it was asked.
var ErrNotQuiet = errors.New("it closed the connection or wrote on it before it was asked")

// Ask writes a question on a Quiet connection, and is then Await for the answer.
// It saves the read that would find nothing yet. Written then says how much of the
// question went out.
func (c *Conn) Ask(question []byte) (*Buffer, int, error) {
	c.in, c.out = transfer{limit: BufferSize, question: question}, transfer{}
	return c.finishAwait()
}

// Written is the number of bytes that the last Write or Ask sent.
func (c *Conn) Written() int { return c.out.n }

func (c *Conn) finishAwait() (*Buffer, int, error) {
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
	c.in.buf, c.in.question = nil, nil
	switch {
	case err != nil:
		return 0, asOp("read", err)
	case c.in.err != nil:
		return 0, c.in.err
	case c.in.n == 0:
		return 0, c.end()
	}
	return c.in.n, nil
}

// end is the error of a read that found nothing more.
func (c *Conn) end() error {
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.reset {
		return c.failure("read", syscall.ECONNRESET)
	}
	return io.EOF
}

// tryReceive reports whether the read is over. If not, it is called again when the
// poller has news. News from before the first call is lost, so Ask looks first.
func (c *Conn) tryReceive(fd uintptr) bool {
	if question := c.in.question; question != nil {
		c.in.question, c.in.err, c.streak = nil, ErrNotQuiet, 0
		if stateOf(fd) == Quiet {
			_, c.in.err = c.Write(question)
		}
		return c.in.err != nil
	}
	into := c.in.buf
	if into == nil {
		c.borrowed = NewBuffer()
		into = c.borrowed[:c.in.limit]
	}
	var errno syscall.Errno
	if c.in.n, errno = recv(fd, into, 0); !c.mustWait(errno) {
		c.in.err = c.failure("read", errno)
		return true
	}
	if c.borrowed != nil {
		c.borrowed.Release()
		c.borrowed = nil
	}
	return false
}

// floodReads is how many reads in a row, with no wait between, are a flood.
const floodReads = 16

// mustWait reports whether a read found nothing yet. A reader whose peer is always
// ahead never waits, and then only the runtime's monitor thread would poll the
// process's other sockets. So a flood wakes that thread.
func (c *Conn) mustWait(errno syscall.Errno) bool {
	if errno == syscall.EAGAIN {
		c.streak = 0
		return true
	}
	if c.streak++; c.streak%floodReads == 0 {
		wakeMonitor()
	}
	return false
}

func (c *Conn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.out = transfer{buf: p}
	err := c.raw.Write(c.send)
	c.out.buf = nil
	if err != nil {
		return c.out.n, asOp("write", err)
	}
	return c.out.n, c.out.err
}

func (c *Conn) trySend(fd uintptr) bool {
	c.sending.Lock()
	defer c.sending.Unlock()
	for c.out.n < len(c.out.buf) && c.out.err == nil {
		n, errno := send(fd, c.out.buf[c.out.n:])
		if errno == syscall.EAGAIN {
			return false
		}
		c.out.n, c.out.err = c.out.n+max(n, 0), c.failure("write", errno)
		c.reset = c.reset || errno == syscall.ECONNRESET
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

// Linger gives up after this much silence, or this much time in all.
const (
	lingerSilence = 2 * time.Second
	lingerLimit   = 30 * time.Second
)

// Linger ends our side, and drops what the peer sends until it ends its own. To close
// over unread bytes resets the connection, and the peer loses what it has yet to
// read. It may run beside a Read.
func (c *Conn) Linger() {
	buf := NewBuffer()
	defer buf.Release()
	err := c.CloseWrite()
	for began := time.Now(); err == nil && time.Since(began) < lingerLimit; {
		_ = c.SetReadDeadline(time.Now().Add(lingerSilence)) // if it is closed, the read says so
		_, err = c.tcp.Read(buf[:])
	}
}

// State is what a read would find.
type State int

// The states of a connection.
const (
	Quiet State = iota
	HasData
	Closed
)

// Peek looks without reading or waiting. It may run beside a Read.
func (c *Conn) Peek() State {
	state := Closed
	_ = c.raw.Control(func(fd uintptr) { state = stateOf(fd) }) // fails only if it is closed
	return state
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

// failure is the error that package net would give for errno, or nil.
func (c *Conn) failure(op string, errno syscall.Errno) error {
	if errno == 0 {
		return nil
	}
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
