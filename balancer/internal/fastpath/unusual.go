package fastpath

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// MaxResponseHead is the most that the heads of one response may take.
const MaxResponseHead = 1 << 20

// unusualResponse is a response that net/http reads for us. An unusual request is
// handed over whole, but by the time of a response it is too late for that.
type unusualResponse struct {
	*http.Response
	source *bufio.Reader
	early  *bytes.Reader // what had been read before net/http took over
}

// startUnusual makes a reader of prefix, the unread bytes and the rest of the wire.
func (r *response) startUnusual(prefix string) *io.LimitedReader {
	early := bytes.NewReader(append([]byte(prefix), r.unread...))
	limited := &io.LimitedReader{R: io.MultiReader(early, r.wire), N: MaxResponseHead}
	r.unusual, r.unread = &unusualResponse{source: bufio.NewReader(limited), early: early}, nil
	return limited
}

func (r *response) readUnusualHead() error {
	limited, u := r.startUnusual(""), r.unusual
	request := &http.Request{Method: http.MethodGet}
	if r.headOnly {
		request.Method = http.MethodHead
	}
	for {
		var err error
		if u.Response, err = http.ReadResponse(u.source, request); err != nil { //nolint:bodyclose // closing would read the body to its end
			if limited.N == 0 {
				return fmt.Errorf("its headers exceed %d bytes", MaxResponseHead)
			}
			return err
		}
		r.status, r.close = u.StatusCode, u.Close
		removeHopByHop(u.Header)
		switch {
		case r.status >= http.StatusOK:
			limited.N = math.MaxInt64
			return nil
		case r.status < http.StatusContinue || r.status == http.StatusSwitchingProtocols:
			return fmt.Errorf("unexpected status %d", r.status)
		}
		u.Header.Del("Content-Length")
		r.appendUnusualHead()
		if err := r.flush(); err != nil {
			return err
		}
	}
}

func (r *response) appendUnusualHead() {
	r.out = fmt.Appendf(r.out, "HTTP/1.1 %d %s\r\n", r.status, http.StatusText(r.status))
	r.appendHeader(r.unusual.Header)
}

func (r *response) appendHeader(header http.Header) {
	out := bytes.NewBuffer(r.out)
	_ = header.Write(out) // a Buffer does not fail
	r.out = append(out.Bytes(), crlf...)
}

func (r *response) relayUnusual(closing bool) error {
	u := r.unusual
	chunked := !r.bodiless() && u.ContentLength < 0
	if chunked {
		u.Header.Set("Transfer-Encoding", "chunked")
		if len(u.Trailer) > 0 {
			u.Header.Set("Trailer", strings.Join(slices.Sorted(maps.Keys(u.Trailer)), ", "))
		}
	} else if !r.bodiless() {
		u.Header.Set("Content-Length", strconv.FormatInt(u.ContentLength, 10))
	}
	if closing {
		u.Header.Set("Connection", "close")
	}
	r.appendUnusualHead()
	return r.relayUnusualBody(chunked)
}

// relayUnusualChunks takes over a plain response at the start of a chunk.
func (r *response) relayUnusualChunks() (err error) {
	r.startUnusual("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n").N = math.MaxInt64
	if r.unusual.Response, err = http.ReadResponse(r.unusual.source, nil); err != nil { //nolint:bodyclose // as above
		return err
	}
	return r.relayUnusualBody(true)
}

func (r *response) relayUnusualBody(chunked bool) error {
	u := r.unusual
	for {
		if err := r.flush(); err != nil {
			return err
		}
		n, err := u.Body.Read(r.buf)
		if err != nil && err != io.EOF {
			return err
		}
		r.bytes += int64(n)
		if chunked && n > 0 {
			r.out = fmt.Appendf(r.out, "%x\r\n%s\r\n", n, r.buf[:n])
		} else {
			r.out = append(r.out, r.buf[:n]...)
		}
		if err == io.EOF {
			break
		}
	}
	if chunked {
		r.out = append(r.out, "0\r\n"...)
		r.appendHeader(u.Trailer)
	}
	r.close = r.close || u.source.Buffered() > 0 || u.early.Len() > 0
	return r.flush()
}

func removeHopByHop(header http.Header) {
	for _, list := range header["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			header.Del(strings.Trim(name, " \t"))
		}
	}
	for _, name := range []string{
		"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade",
	} {
		header.Del(name)
	}
}
