package balancer

import (
	"net/http"
	"strings"
)

// mayHandBack reports whether the request that brought a connection to net/http is
// over, and came for the sake of its body. Clients keep their connections for long,
// so without a way back one upload in a thousand would move them all off the fast
// path.
func (x *exchange) mayHandBack() bool {
	r, header := x.request, x.Header()
	if r.Proto != "HTTP/1.1" || r.ContentLength == 0 || r.Close || !x.candidates.plain {
		return false
	}
	for name := range header {
		if name == "Trailer" || strings.HasPrefix(name, http.TrailerPrefix) {
			return false // net/http writes those after the handler
		}
	}
	// WriteHeader has said "close" if the body was not read to its end.
	return x.outcome.status >= http.StatusOK && header.Get("Connection") == ""
}

// handBack ends the response, and returns the connection to the fast path.
func (x *exchange) handBack() {
	status, c := x.outcome.status, x.conn
	hasBody := x.request.Method != http.MethodHead && status != http.StatusNoContent && status != http.StatusNotModified
	chunked := hasBody && x.Header().Get("Content-Length") == ""
	if http.NewResponseController(x.ResponseWriter).Flush() != nil {
		return
	}
	if _, err := c.reclaim(x.ResponseWriter); err != nil {
		return
	}
	defer c.release()
	if chunked {
		_, _ = c.Write([]byte("0\r\n\r\n")) // the next read finds a client that has gone
	}
	c.port.start(c.ctx, c.Conn, c.unread)
}
