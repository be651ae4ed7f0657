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

// lastWords is how long one side of a broken tunnel has to read what the other left.
const lastWords = 5 * time.Second

// CopyN moves exactly n bytes from src to dst, and reports how many arrived. If
// src ends before that, the error is io.EOF.
func CopyN(dst, src *Conn, n int64) (copied int64, err error) {
	// Small messages are cheaper to copy than to splice. The last step is the guide.
	for step := BufferSize; copied < n && err == nil; {
		move := moveBuffered
		if step >= BufferSize {
			move = moveBulk
		}
		step, err = move(dst, src, int(min(n-copied, math.MaxInt32)))
		copied += int64(step)
	}
	return copied, err
}

// Join copies both ways until both have ended, passing on a half-close, and then
// closes a and b. If either breaks, the other is reset, so that a cut never looks
// like an end. It returns the number of bytes that a received.
func Join(a, b *Conn) int64 {
	var broken atomic.Bool
	oneWay := func(dst, src *Conn) int64 {
		n, err := CopyN(dst, src, math.MaxInt64)
		switch {
		case errors.Is(err, ErrWrite):
			// What dst sent before it went is still to be delivered. The other
			// direction does that, but may find an end: this write took the error.
			broken.Store(true)
			_ = src.SetWriteDeadline(time.Now().Add(lastWords)) // src may be stuck writing, not reading
		case errors.Is(err, io.EOF) && !broken.Load():
			_ = dst.CloseWrite() // if dst has gone, the other direction finds out
		default:
			dst.Reset()
			src.Reset()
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
		a.Reset()
		b.Reset()
	}
	a.Close()
	b.Close()
	return received
}

// moveBuffered moves what src has next, up to limit bytes, through user space.
func moveBuffered(dst, src *Conn, limit int) (int, error) {
	buf, n, err := src.Await(limit)
	if err != nil {
		return 0, err
	}
	defer buf.Release()
	if n, err = dst.Write(buf[:n]); err != nil {
		return n, errors.Join(ErrWrite, err)
	}
	return n, nil
}
