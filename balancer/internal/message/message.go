// Package message is the one form that requests and responses have between the codecs.
// A codec toward a client implements Client, one toward an instance implements
// Instance, and the balancer joins the two.
//
// The strings of an HTTP/1 message are views of its connection's memory. They are valid
// until that connection reads its next message.
package message

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// Version is the version of HTTP in which a message arrived.
type Version uint8

// The versions of HTTP.
const (
	HTTP10 Version = iota
	HTTP11
	HTTP2
)

// UnknownLength is the Length of a body that says by itself where it ends.
const UnknownLength = -1

// The most that a message's first line and header fields may take.
const (
	MaxRequestHead  = 64 << 10
	MaxResponseHead = 1 << 20
)

// The limits on a client's time. None applies from a request's head to the end of its response.
const (
	HeadTimeout = 10 * time.Second
	// IdleTimeout is longer than that of common clients' pools, so that they close first
	// and never write a request on a connection that we are closing.
	IdleTimeout = 5 * time.Minute
)

// Request is the head of a request.
type Request struct {
	Version Version
	Method  string
	Host    string
	// Target is the path and query as they were sent, or "*". It is empty for CONNECT.
	Target string
	// Proxied says that the client addressed us as a proxy, with CONNECT or a whole URL.
	// WantsTLS says that the URL began with https.
	Proxied, WantsTLS bool
	Header            Header
	Length            int64 // of the body
}

// Reset makes r an empty HTTP/1.1 request, and keeps the memory of its Header.
func (r *Request) Reset() { *r = Request{Version: HTTP11, Header: r.Header[:0]} }

// Clone returns a copy that shares no memory with r.
func (r *Request) Clone() *Request {
	c := *r
	c.Method = strings.Clone(r.Method)
	c.Host = strings.Clone(r.Host)
	c.Target = strings.Clone(r.Target)
	c.Header = slices.Clone(r.Header)
	for i, f := range c.Header {
		c.Header[i].Name, c.Header[i].Value = strings.Clone(f.Name), strings.Clone(f.Value)
	}
	return &c
}

// Response is the head of a response.
type Response struct {
	Version Version
	Status  int
	Reason  string
	Header  Header
	Length  int64 // of the body that follows, so 0 for HEAD
	// Close says that an HTTP/1 connection ends with this response.
	Close bool
	// TakesRest says that the rest of the request will be read even if this response overtakes it.
	TakesRest bool
}

// Interim reports whether another response follows this one.
func (r *Response) Interim() bool {
	return r.Status < http.StatusOK && r.Status != http.StatusSwitchingProtocols
}

// HasNoBody reports whether a response ends at its head, whatever its fields say.
func HasNoBody(method string, status int) bool {
	return method == http.MethodHead || status < http.StatusOK || status == http.StatusNoContent || status == http.StatusNotModified
}

// Piece is a part of a body, without any framing.
type Piece struct {
	Data []byte
	// Last says that the body ends here. Only then can there be a Trailer.
	Last    bool
	Trailer Header
}
