// Package http1 reads and writes HTTP/1.0 and HTTP/1.1, toward clients (ClientConn) and
// toward instances (InstanceConn). An ordinary message costs no allocation.
//
// Nothing passes through unparsed. Every head and every chunk is written anew from what
// was understood of it, so the next hop cannot find other boundaries than we did.
package http1

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// maxKeptHead is the most memory that a connection keeps from one head to the next.
const maxKeptHead = 8 << 10

var errTooLong = errors.New("the lines exceed their limit")

// bodyState is what a reader expects next.
type bodyState int

const (
	bodyEnded bodyState = iota
	inSizedBody
	inBodyUntilClose
	atChunkSize
	inChunk
	atChunkEnd
	inTrailer
)

// reader reads the messages of one connection. It holds a buffer only while that has
// unread bytes, or the data of the latest piece.
type reader struct {
	stream socket.Stream
	buf    *socket.Buffer
	unread []byte // within buf
	head   []byte // a copy, which the strings of the current message are views of

	state      bodyState
	remaining  int64    // of the sized body or the chunk
	lines      []byte   // the part of a chunk's size line, or of the trailer, that has come
	shortLines [16]byte // is room for the usual ones
	failed     error    // once the body is known to be malformed
	// lenient is for responses. See parseLeniently.
	lenient bool
}

// fill waits for more input. Nothing may be unread. first is as in socket.Stream.
func (r *reader) fill(first func() error) error {
	r.releaseBuffer()
	buf, n, err := r.stream.Await(first)
	if err == nil {
		r.buf, r.unread = buf, buf[:n]
	}
	return err
}

// releaseBuffer gives up the buffer, unless some of it is unread.
func (r *reader) releaseBuffer() {
	if r.buf != nil && len(r.unread) == 0 {
		r.buf.Release()
		r.buf, r.unread = nil, nil
	}
}

// takeLine moves unread bytes to text, up to the end of a line if that has come.
func (r *reader) takeLine(text *[]byte, limit int) (ended bool, err error) {
	return r.takeUntil(bytes.IndexByte(r.unread, '\n')+1, text, limit)
}

// takeBlock moves unread bytes to text, up to the first empty line if that has come.
func (r *reader) takeBlock(text *[]byte, limit int) (ended bool, err error) {
	// begun is the start of the current line, if that came earlier. Two bytes show whether it is empty.
	begun := (*text)[max(0, len(*text)-2):]
	begun = begun[bytes.LastIndexByte(begun, '\n')+1:]
	end := 0
	for line := range bytes.Lines(r.unread) {
		end += len(line)
		if len(begun) == 0 && isEmptyLine(line) || string(begun) == "\r" && string(line) == "\n" {
			return r.takeUntil(end, text, limit)
		}
		begun = nil
	}
	return r.takeUntil(0, text, limit)
}

// takeUntil moves the unread bytes before end to text, or all of them if end is 0.
func (r *reader) takeUntil(end int, text *[]byte, limit int) (ended bool, err error) {
	n := cmp.Or(end, len(r.unread))
	if len(*text)+n > limit {
		return false, errTooLong
	}
	*text = append(*text, r.unread[:n]...)
	r.unread = r.unread[n:]
	return end > 0, nil
}

// takeHead adds unread bytes to head, and reports whether it is whole. It skips empty
// lines before a head, which some programs send after a body.
func (r *reader) takeHead(limit int) (whole bool, err error) {
	for {
		whole, err = r.takeBlock(&r.head, limit)
		if !whole || !isEmptyLine(r.head) {
			return whole, err
		}
		r.head = r.head[:0]
	}
}

func isEmptyLine(text []byte) bool { return string(text) == "\r\n" || string(text) == "\n" }

// forgetHead makes room for the next head, and lets a large one be freed.
func (r *reader) forgetHead(header *message.Header) {
	r.head = r.head[:0]
	if cap(r.head) > maxKeptHead {
		r.head, *header = nil, nil
	}
}

func (r *reader) startBody(length int64, chunked bool) {
	r.remaining = length
	r.lines = r.shortLines[:0]
	r.failed = nil
	switch {
	case chunked:
		r.state = atChunkSize
	case length == message.UnknownLength:
		r.state = inBodyUntilClose
	case length > 0:
		r.state = inSizedBody
	default:
		r.state = bodyEnded
	}
}

// ReadBody implements message.Body.
func (r *reader) ReadBody(wait bool) (message.Piece, error) {
	for r.failed == nil {
		var piece message.Piece
		piece, r.failed = r.takeBody()
		piece.Last = r.state == bodyEnded
		if piece.Last || len(piece.Data) > 0 || !wait {
			return piece, r.failed
		}
		if r.failed != nil {
			break
		}
		switch err := r.fill(nil); {
		case err == nil:
		case !errors.Is(err, io.EOF):
			return message.Piece{}, err
		case r.state != inBodyUntilClose:
			return message.Piece{}, io.ErrUnexpectedEOF
		default:
			r.state = bodyEnded
		}
	}
	return message.Piece{}, r.failed
}

// takeBody takes what is unread of the body.
func (r *reader) takeBody() (message.Piece, error) {
	switch r.state {
	case bodyEnded:
		return message.Piece{}, nil
	case inSizedBody:
		return message.Piece{Data: r.takeData(bodyEnded)}, nil
	case inBodyUntilClose:
		data := r.unread
		r.unread = nil
		return message.Piece{Data: data}, nil
	default:
		return r.takeChunks()
	}
}

// takeData takes what is unread of the remaining bytes. When none remain, next is the state.
func (r *reader) takeData(next bodyState) []byte {
	n := min(r.remaining, int64(len(r.unread)))
	data := r.unread[:n]
	r.unread = r.unread[n:]
	r.remaining -= n
	if r.remaining == 0 {
		r.state = next
	}
	return data
}
