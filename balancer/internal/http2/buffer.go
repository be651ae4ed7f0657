package http2

import (
	"math/bits"
	"sync"
)

// minPooled is the size of the smallest buffer that is worth keeping.
const minPooled = 1 << 10

// spareBuffers has a pool of *[]byte for each power of two. One pool for all sizes would give
// large buffers to streams that need small ones.
var spareBuffers [bits.UintSize]sync.Pool

// appendPooled is append for a buffer that is nil or came from here.
func appendPooled(buffer, data []byte) []byte {
	size := len(buffer) + len(data)
	if size <= cap(buffer) || size < minPooled {
		return append(buffer, data...)
	}
	larger := append(append(newPooled(size), buffer...), data...)
	releasePooled(buffer)
	return larger
}

// newPooled returns an empty buffer with room for size bytes.
func newPooled(size int) []byte {
	class := bits.Len(uint(size - 1))
	if spare, ok := spareBuffers[class].Get().(*[]byte); ok {
		return *spare
	}
	return make([]byte, 0, 1<<class)
}

// releasePooled takes a buffer that nobody uses any more.
func releasePooled(buffer []byte) {
	if size := uint(cap(buffer)); size >= minPooled && bits.OnesCount(size) == 1 {
		spareBuffers[bits.Len(size-1)].Put(new(buffer[:0]))
	}
}
