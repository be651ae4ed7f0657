package http1

import (
	"errors"
	"io"
	"math"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// Splice moves the next part of a large body inside the kernel, if both sides are HTTP/1
// without TLS and the body has a length. If not, ok is false and nothing has happened.
// It calls arrived, unless nil, between the read and the write, and marks a failed write with
// socket.ErrWrite. The caller still passes on the last piece, which may then be empty.
func Splice(dst, src message.Body, arrived func()) (n int, ok bool, err error) {
	from, to := readerOf(src), sizedWriterOf(dst)
	if from == nil || to == nil || from.state != inSizedBody || len(from.unread) > 0 || from.remaining < socket.BufferSize {
		return 0, false, nil
	}
	plain, ok := from.stream.(*socket.Conn)
	client, _ := src.(*ClientConn)
	if !ok || client != nil && client.interrupted.Load() {
		return 0, false, nil
	}
	from.releaseBuffer()
	n, err = socket.Move(to, plain, int(min(from.remaining, math.MaxInt32)), func(n int) {
		from.remaining -= int64(n)
		if from.remaining == 0 {
			from.state = bodyEnded
			if client != nil {
				client.requestEnded()
			}
		}
		if arrived != nil {
			arrived()
		}
	})
	switch {
	case errors.Is(err, socket.ErrWrite):
	case errors.Is(err, io.EOF):
		err = io.ErrUnexpectedEOF
	case client != nil && client.wasWoken(err):
		err = nil
	}
	return n, true, err
}

func readerOf(body message.Body) *reader {
	switch c := body.(type) {
	case *ClientConn:
		return &c.reader
	case *InstanceConn:
		return &c.reader
	}
	return nil
}

// sizedWriterOf returns the socket of a body whose bytes go out as they are, or nil.
func sizedWriterOf(body message.Body) (plain *socket.Conn) {
	switch c := body.(type) {
	case *ClientConn:
		if c.body == byLength {
			plain = c.conn
		}
	case *InstanceConn:
		if c.body == byLength {
			plain, _ = c.stream.(*socket.Conn)
		}
	}
	return plain
}
