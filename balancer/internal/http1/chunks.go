package http1

import (
	"errors"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

const (
	maxChunkLine = 4 << 10
	maxTrailer   = 64 << 10
)

// takeChunks decodes all that is unread of a chunked body. It joins the chunks' data in
// place, so that many small chunks go on in one write.
func (r *reader) takeChunks() (piece message.Piece, err error) {
	piece.Data = r.unread[:0]
	for len(r.unread) > 0 && r.state != bodyEnded && err == nil {
		switch r.state {
		case inChunk:
			if data := r.takeData(atChunkEnd); len(piece.Data) == 0 {
				piece.Data = data
			} else {
				piece.Data = append(piece.Data, data...)
			}
		case inTrailer:
			piece.Trailer, err = r.takeTrailer()
		default:
			err = r.takeChunkLine()
		}
	}
	if errors.Is(err, errTooLong) {
		err = message.Invalid("a chunk's size line or the trailer is too long")
	}
	return piece, err
}

// takeChunkLine takes the line before a chunk's data, or the empty one after it. Programs
// disagree on what a bare LF means here, so only CRLF ends these lines.
func (r *reader) takeChunkLine() error {
	ended, err := r.takeLine(&r.lines, maxChunkLine)
	if r.state == atChunkEnd && !strings.HasPrefix(crlf, view(r.lines)) {
		return message.Invalid("a chunk is longer than its stated size")
	}
	if !ended {
		return err
	}
	line, ok := strings.CutSuffix(view(r.lines), crlf)
	r.lines = r.lines[:0]
	if r.state == atChunkEnd {
		r.state = atChunkSize
		return nil
	}
	digits, _, _ := strings.Cut(line, ";") // extensions are for one hop, and are dropped
	size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, 63)
	if !ok || err != nil || !message.IsText(line) {
		return message.Invalid("a chunk's size line is malformed")
	}
	r.remaining = int64(size)
	r.state = inChunk
	if size == 0 {
		r.state = inTrailer
	}
	return nil
}

func (r *reader) takeTrailer() (trailer message.Header, err error) {
	if ended, err := r.takeBlock(&r.lines, maxTrailer); !ended {
		return nil, err
	}
	if string(r.lines) == crlf {
		r.state = bodyEnded
		return nil, nil
	}
	switch text := string(r.lines); {
	case r.lenient:
		trailer, _, err = parseLeniently(nil, text)
	case strings.Count(text, "\n") != strings.Count(text, crlf):
		err = message.Invalid("a line of the trailer does not end in CRLF")
	default:
		trailer, err = parseStrictly(nil, text)
	}
	if err == nil {
		r.state = bodyEnded
		r.lines = nil
	}
	return trailer, err
}
