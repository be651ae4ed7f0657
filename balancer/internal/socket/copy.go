package socket

import (
	"errors"
	"io"
	"math"
	"sync/atomic"
	"time"
)

// ErrWrite marks a copy that failed at its destination rather than its source.
var ErrWrite = errors.New("the receiver has gone")

// finalReadTime is how long one side of a broken tunnel has to read what the other sent.
const finalReadTime = 5 * time.Second

// Join copies both ways until both have ended, passing on a half-close, and then
// closes a and b. If either breaks, the other is reset, so that a cut never looks
// like an end. It returns the number of bytes that a received.
func Join(a, b Stream) int64 {
	a.TCP().ResetIfPeerDies()
	b.TCP().ResetIfPeerDies()
	var broken atomic.Bool
	oneWay := func(dst, src Stream) int64 {
		n, err := copyAll(dst, src)
		switch {
		case errors.Is(err, ErrWrite):
			// What dst sent before it went is still to be delivered. The other
			// direction does that, but may find an end: this write took the error.
			broken.Store(true)
			_ = src.TCP().SetWriteDeadline(time.Now().Add(finalReadTime)) // src may be stuck writing, not reading
		case errors.Is(err, io.EOF) && !broken.Load():
			_ = dst.CloseWrite() // if dst has gone, the other direction finds out
		default:
			dst.TCP().Reset()
			src.TCP().Reset()
		}
		return n
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		oneWay(b, a)
	}()
	received := oneWay(a, b)
	<-done
	if broken.Load() {
		a.TCP().Reset()
		b.TCP().Reset()
	}
	a.Close()
	b.Close()
	return received
}

// copyAll copies until an error, which is io.EOF at the end of src.
func copyAll(dst, src Stream) (copied int64, err error) {
	plainDst, _ := dst.(*Conn)
	plainSrc, _ := src.(*Conn)
	// Small messages are cheaper to copy than to splice. The last step's size decides.
	for step := 0; err == nil; copied += int64(step) {
		if step >= BufferSize && plainDst != nil && plainSrc != nil {
			step, err = Move(plainDst, plainSrc, math.MaxInt32, nil)
			continue
		}
		var buf *Buffer
		buf, step, err = src.Await(nil)
		if err == nil {
			step, err = writeAndRelease(dst, buf, step)
		}
	}
	return copied, err
}

// moveBuffered is Move through user space.
func moveBuffered(dst, src *Conn, limit int, arrived func(n int)) (int, error) {
	src.in.limit = min(limit, BufferSize)
	buf, n, err := src.Await(nil)
	if err != nil {
		return 0, err
	}
	if arrived != nil {
		arrived(n)
	}
	return writeAndRelease(dst, buf, n)
}

func writeAndRelease(dst io.Writer, buf *Buffer, n int) (int, error) {
	defer buf.Release()
	n, err := dst.Write(buf[:n])
	if err != nil {
		return n, errors.Join(ErrWrite, err)
	}
	return n, nil
}
