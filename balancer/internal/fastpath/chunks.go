package fastpath

import (
	"errors"
	"strconv"
	"strings"
)

// maxSizeDigits allows chunks of up to 4 GiB.
const maxSizeDigits = 8

var errChunkEnd = errors.New("a chunk is longer than its stated size")

// relayChunks passes on a chunked body as it is, checking the framing as it goes.
// At the first extension or trailer it leaves the rest to net/http.
func (r *response) relayChunks() error {
	for {
		size, n, err := parseChunkStart(view(r.unread))
		switch {
		case errors.Is(err, ErrUnusual):
			return r.relayUnusualChunks()
		case err != nil:
			err = r.more()
		case size == 0:
			r.take(n)
			return nil
		default:
			r.take(n)
			err = r.relayChunk(size)
		}
		if err != nil {
			return err
		}
	}
}

func (r *response) relayChunk(size int64) error {
	err := r.relayData(size)
	for err == nil && len(r.unread) < len(crlf) {
		err = r.more()
	}
	if err != nil {
		return err
	}
	if !strings.HasPrefix(view(r.unread), crlf) {
		return errChunkEnd
	}
	r.take(len(crlf))
	return nil
}

// parseChunkStart reads a chunk's size line, and returns the size and the line's
// length. For the last chunk the line that ends the body is included.
func parseChunkStart(s string) (size int64, n int, err error) {
	n = hexDigits.span(s)
	if n > maxSizeDigits || n == 0 && s != "" {
		return 0, 0, ErrUnusual
	}
	if n == len(s) {
		return 0, 0, errIncomplete
	}
	size, _ = strconv.ParseInt(s[:n], 16, 64) // the digits are checked
	ending := crlf
	if size == 0 {
		ending = crlf + crlf
	}
	switch rest := s[n:]; {
	case strings.HasPrefix(rest, ending):
		return size, n + len(ending), nil
	case strings.HasPrefix(ending, rest):
		return 0, 0, errIncomplete
	default:
		return 0, 0, ErrUnusual
	}
}
