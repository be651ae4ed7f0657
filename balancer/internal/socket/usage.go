package socket

import (
	"syscall"

	"github.com/zksidecar/zksidecar/balancer/internal/limit"
)

const (
	// maxUnsent bounds the kernel's queue for a peer that does not read, which would grow to
	// megabytes. It does not bound data that is on its way, so a distant peer is no slower.
	maxUnsent = 128 << 10
	// smallQueue is the size at which Linux starts the queue of received data.
	smallQueue = 128 << 10
	// tinyQueue is for a shortage.
	tinyQueue = 32 << 10
	// UnreadCost is the memory of a connection that has data which we cannot pass on yet: a Buffer,
	// and the kernel's queue.
	UnreadCost = BufferSize + smallQueue
	// BlockedCost is the memory of a blocked write: the connection that its data is from, a copy
	// of that data, the kernel's queue, and as much again for the kernel's own overhead.
	BlockedCost = UnreadCost + BufferSize + 2*maxUnsent
)

// ChargeTo says who pays for the writes that have to wait from now on.
func (c *Conn) ChargeTo(usage *limit.Usage) { c.usage.Store(usage) }

// Usage is the latest argument of ChargeTo, or nil.
func (c *Conn) Usage() *limit.Usage { return c.usage.Load() }

// block comes before a write waits, with so many bytes in a pipe.
func (c *Conn) block(piped int) *limit.Stall {
	return c.Usage().BlockWrite(BlockedCost+int64(piped), func() {
		c.cut.Store(true)
		c.Reset()
	})
}

// UseTinyQueue is a Control for net.Dialer. It makes a connection hold little received data, and slow for large bodies.
func UseTinyQueue(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) { fixQueue(fd, tinyQueue) })
}

// fixQueue sets the size of the queue of received data for good. Linux doubles the size that it is given.
func fixQueue(fd uintptr, size int) {
	_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, size/2) // it only saves memory
}

// ReadsAtOnce says that the reader never waits for anything but input, so the kernel's queue stays short.
func (c *Conn) ReadsAtOnce() { c.queueDecided = true }

// received follows each read. The first large one decides whether the kernel may enlarge its
// queue, as it does for a fast reader. That queue fills when the reader stops.
func (c *Conn) received(n int) {
	if n < BufferSize/2 || c.queueDecided || c.Usage() == nil {
		return
	}
	c.queueDecided = true
	release, ok := c.Usage().MayGrowQueue()
	if !ok {
		_ = c.control(func(fd uintptr) { fixQueue(fd, smallQueue) }) // it fails only if it is closed
	} else if c.control(func(uintptr) { c.onClose = release }) != nil {
		release()
	}
}

// explain returns the cause of a call's failure.
func (c *Conn) explain(err error) error {
	if c.cut.Load() {
		return limit.ErrMemory
	}
	return err
}
