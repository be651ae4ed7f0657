package http1

import (
	"cmp"
	"net/http"
	"strconv"
	"sync"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

const crlf = "\r\n"

// framing is how a message that we write says where its body ends.
type framing int

const (
	noBody framing = iota
	byLength
	byChunks
	byClosing
)

// framingOf chooses chunks for a body that announces a trailer, because no other
// framing has room for one.
func framingOf(version message.Version, header message.Header, length int64) framing {
	if length == message.UnknownLength || version == message.HTTP2 && length > 0 && header.Has(message.Trailer) {
		return byChunks
	}
	return byLength
}

// output is the bytes of one write.
type output struct{ bytes []byte }

// outputSize has room for a full buffer of data and an ordinary head.
const outputSize = socket.BufferSize + 8<<10

var outputs = sync.Pool{New: func() any { return &output{make([]byte, 0, outputSize)} }}

func newOutput() *output { return outputs.Get().(*output) }

func (o *output) release() {
	o.bytes = o.bytes[:0]
	if cap(o.bytes) == outputSize {
		outputs.Put(o)
	}
}

func (o *output) add(text string) { o.bytes = append(o.bytes, text...) }

// appendField gives a name from HTTP/2, where all are in lower case, its usual capitals.
func appendField(b []byte, name, value string, from message.Version) []byte {
	b = append(b, name...)
	if from == message.HTTP2 {
		capitalize(b[len(b)-len(name):])
	}
	return append(append(append(b, ": "...), value...), crlf...)
}

func capitalize(name []byte) {
	for i, c := range name {
		if 'a' <= c && c <= 'z' && (i == 0 || name[i-1] == '-') {
			name[i] -= 'a' - 'A'
		}
	}
}

// addFields writes a header in its order, with the framing field that the body needs in
// place of the one that came. host is for a request.
func (o *output) addFields(header message.Header, from message.Version, body framing, length int64, host string) {
	b, framed, upgrade := o.bytes, false, false
	for i := range header {
		f := &header[i]
		value := f.Value
		switch f.Kind {
		case message.Host:
			value = cmp.Or(host, value)
		case message.TransferEncoding:
			if body != byChunks || framed {
				continue
			}
			value = "chunked"
			framed = true
		case message.ContentLength:
			if body != byLength && body != noBody {
				continue
			}
			framed = true
		case message.Upgrade:
			upgrade = true
		}
		b = appendField(b, f.Name, value, from)
	}
	o.bytes = b
	switch {
	case framed:
	case body == byChunks:
		o.add("Transfer-Encoding: chunked\r\n")
	case body == byLength:
		o.bytes = appendField(b, "Content-Length", strconv.FormatInt(length, 10), message.HTTP11)
	}
	if upgrade {
		o.add("Connection: Upgrade\r\n")
	}
}

// addRequest writes a head. defaultHost is for a request that named none.
func (o *output) addRequest(req *message.Request, defaultHost string) framing {
	body := framingOf(req.Version, req.Header, req.Length)
	// An empty POST from HTTP/2 needs its length stated, or some servers answer 411.
	needsLength := req.Version == message.HTTP2 && (req.Method == http.MethodPost || req.Method == http.MethodPut || req.Method == http.MethodPatch)
	if req.Length == 0 && !needsLength {
		body = noBody
	}
	host := cmp.Or(req.Host, defaultHost)
	o.add(req.Method)
	o.add(" ")
	o.add(req.Target)
	o.add(" HTTP/1.1\r\n")
	if !req.Header.Has(message.Host) {
		o.bytes = appendField(o.bytes, "Host", host, message.HTTP11)
	}
	o.addFields(req.Header, req.Version, body, req.Length, host)
	o.add(crlf)
	return body
}

// addResponse writes the head of the response to req, and reports whether the connection
// can take another request after it.
func (o *output) addResponse(res *message.Response, req *message.Request, keepAlive bool) (framing, bool) {
	version, body := "HTTP/1.1 ", framingOf(res.Version, res.Header, res.Length)
	if req.Version == message.HTTP10 {
		version = "HTTP/1.0 "
		body = byLength
		if res.Length == message.UnknownLength {
			body = byClosing
		}
	}
	if message.HasNoBody(req.Method, res.Status) {
		body = noBody
	}
	o.add(version)
	o.bytes = append(o.bytes, '0'+byte(res.Status/100), '0'+byte(res.Status/10%10), '0'+byte(res.Status%10), ' ')
	o.add(res.Reason)
	o.add(crlf)
	o.addFields(res.Header, res.Version, body, res.Length, "")
	keepAlive = keepAlive && body != byClosing
	switch {
	case res.Status < http.StatusOK:
	case keepAlive && req.Version == message.HTTP10:
		o.add("Connection: keep-alive\r\n")
	case !keepAlive && req.Version == message.HTTP11:
		o.add("Connection: close\r\n")
	}
	o.add(crlf)
	return body, keepAlive
}

// addPiece writes a piece of at most socket.BufferSize bytes.
func (o *output) addPiece(piece message.Piece, body framing) {
	switch {
	case body == noBody:
	case body != byChunks:
		o.bytes = append(o.bytes, piece.Data...)
	case len(piece.Data) > 0:
		o.bytes = strconv.AppendInt(o.bytes, int64(len(piece.Data)), 16)
		o.bytes = append(append(append(o.bytes, crlf...), piece.Data...), crlf...)
	}
	if body == byChunks && piece.Last {
		o.add("0\r\n")
		for _, f := range piece.Trailer {
			o.bytes = appendField(o.bytes, f.Name, f.Value, message.HTTP11)
		}
		o.add(crlf)
	}
}

// send writes what o holds and then a piece of any size. last says that the piece's end
// is in these bytes.
func (o *output) send(piece message.Piece, body framing, write func(p []byte, last bool) error) error {
	if len(o.bytes) == 0 && (body == byLength || body == byClosing) {
		return write(piece.Data, piece.Last)
	}
	for len(piece.Data) > socket.BufferSize {
		o.addPiece(message.Piece{Data: piece.Data[:socket.BufferSize]}, body)
		if err := write(o.bytes, false); err != nil {
			return err
		}
		o.bytes = o.bytes[:0]
		piece.Data = piece.Data[socket.BufferSize:]
	}
	o.addPiece(piece, body)
	return write(o.bytes, piece.Last)
}
