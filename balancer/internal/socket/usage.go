package socket

import "github.com/zksidecar/zksidecar/balancer/internal/limit"

const (
	// maxUnsent bounds the kernel's queue for a peer that does not read, which would grow to
	// megabytes. It does not bound data that is on its way, so a distant peer is no slower.
	maxUnsent = 128 << 10
	// UnreadCost is the memory of a connection that has data which we cannot pass on yet: a Buffer,
	// and the kernel's queue at its first size.
	UnreadCost = BufferSize + 128<<10
	// BlockedCost is the memory of a blocked write: the connection that its data is from, a copy
	// of that data, and the kernel's queue.
	BlockedCost = UnreadCost + BufferSize + maxUnsent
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
		_ = c.control(keepQueueSize) // it fails only if it is closed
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
