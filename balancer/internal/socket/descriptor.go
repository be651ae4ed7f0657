package socket

import (
	"io"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var inUse atomic.Int64

// InUse is the number of descriptors that this package's connections and pipes hold.
func InUse() int64 { return inUse.Load() }

// MaxDescriptors is how many the process may have.
func MaxDescriptors() int64 {
	var descriptors syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &descriptors) // fails only for a bad argument
	return int64(min(descriptors.Cur, math.MaxInt32))
}

// descriptor is a socket that joins the runtime's poller only when a call has to wait.
// A client that sends one request and reads one response often never makes us wait,
// and then costs three system calls less.
type descriptor struct {
	// isPolled says that polled and raw are set. They do not change afterwards.
	isPolled atomic.Bool
	polled   pollable
	raw      syscall.RawConn

	// mu guards the rest. It is held around calls that do not wait, so that none can use a
	// number that has been closed. Such a call need not go through the poller's layers.
	mu                          sync.Mutex
	fd                          int // -1 once closed
	readDeadline, writeDeadline time.Time
	onClose                     func() // may be nil
}

// pollable is an *os.File or a *net.TCPConn.
type pollable interface {
	io.Closer
	syscall.Conn
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

func (d *descriptor) setPolled(socket pollable) {
	d.polled = socket
	d.raw, _ = socket.SyscallConn() // fails only for nil
	d.isPolled.Store(true)
}

// poll makes the socket join the poller, if it has not yet.
func (d *descriptor) poll() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isPolled.Load() {
		return nil
	}
	if d.fd < 0 {
		return net.ErrClosed
	}
	file := os.NewFile(uintptr(d.fd), "client")
	// If the poller has refused the file, the wait says so.
	_, _ = file.SetReadDeadline(d.readDeadline), file.SetWriteDeadline(d.writeDeadline)
	d.setPolled(file)
	return nil
}

// whenReadable calls try until it returns true, and waits for input between the calls.
func (d *descriptor) whenReadable(try func(fd uintptr) bool) error {
	if !d.isPolled.Load() {
		done := false
		if err := d.control(func(fd uintptr) { done = try(fd) }); done || err != nil {
			return err
		}
		if err := d.poll(); err != nil {
			return err
		}
	}
	return d.raw.Read(try)
}

// whenWritable calls try, with mu held, until it returns true, and waits for room between
// the calls.
func (d *descriptor) whenWritable(try func(fd uintptr) bool) error {
	if err := d.poll(); err != nil {
		return err
	}
	return d.raw.Write(func(fd uintptr) bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		return try(fd)
	})
}

// either calls unpolled with mu held, or else polled.
func (d *descriptor) either(unpolled func(), polled func() error) error {
	d.mu.Lock()
	if d.isPolled.Load() {
		d.mu.Unlock()
		return polled()
	}
	defer d.mu.Unlock()
	if d.fd < 0 {
		return net.ErrClosed
	}
	unpolled()
	return nil
}

// control calls f, which must not wait, unless the socket is closed.
func (d *descriptor) control(f func(fd uintptr)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.fd < 0 {
		return net.ErrClosed
	}
	f(uintptr(d.fd))
	return nil
}

// SetReadDeadline is as in net.Conn, except that it may spare a read that need not wait.
func (d *descriptor) SetReadDeadline(t time.Time) error {
	return d.either(
		func() { d.readDeadline = t },
		func() error { return d.polled.SetReadDeadline(t) })
}

// SetWriteDeadline is as in net.Conn, except that it may spare a write that need not wait.
func (d *descriptor) SetWriteDeadline(t time.Time) error {
	return d.either(
		func() { d.writeDeadline = t },
		func() error { return d.polled.SetWriteDeadline(t) })
}

// Close ends any call that is waiting.
func (d *descriptor) Close() error {
	d.mu.Lock()
	fd, p := d.fd, d.polled
	d.fd = -1
	d.mu.Unlock() // closing a polled socket waits for its calls, which take mu
	if fd < 0 {
		return net.ErrClosed
	}
	defer inUse.Add(-1)
	if d.onClose != nil {
		d.onClose()
	}
	if p != nil {
		return p.Close()
	}
	closeNow(fd)
	return nil
}
