package socket

import "sync"

// BufferSize is the size of every Buffer.
const BufferSize = 32 << 10

// Buffer is pooled memory. A new one holds whatever its last user left.
type Buffer [BufferSize]byte

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// NewBuffer takes a buffer from the pool.
func NewBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Release returns b to the pool.
func (b *Buffer) Release() { buffers.Put(b) }
