package message

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// Kind names the header fields that a proxy has to know.
type Kind uint8

// The kinds of field.
const (
	Other Kind = iota
	Host
	ContentLength
	TransferEncoding
	Trailer
	Connection
	KeepAlive
	ProxyConnection
	ProxyAuthenticate
	ProxyAuthorization
	TE
	Upgrade
	Expect
	Authorization
	ContentType
	Cookie
	SetCookie
	Location
	ContentLocation
	Refresh
	Via
	ForwardedFor
	ForwardedPrefix
	GRPCStatus
)

var lowerNames = [...]string{
	Host: "host", ContentLength: "content-length", TransferEncoding: "transfer-encoding", Trailer: "trailer",
	Connection: "connection", KeepAlive: "keep-alive", ProxyConnection: "proxy-connection",
	ProxyAuthenticate: "proxy-authenticate", ProxyAuthorization: "proxy-authorization", TE: "te", Upgrade: "upgrade",
	Expect: "expect", Authorization: "authorization", ContentType: "content-type", Cookie: "cookie", SetCookie: "set-cookie",
	Location: "location", ContentLocation: "content-location", Refresh: "refresh", Via: "via",
	ForwardedFor: "x-forwarded-for", ForwardedPrefix: "x-forwarded-prefix", GRPCStatus: "grpc-status",
}

// kindsByShape finds a kind by the length and the first letter of its name. No two share both.
var kindsByShape = func() (kinds [20][32]Kind) {
	for kind, name := range lowerNames {
		if name != "" {
			kinds[len(name)][name[0]%32] = Kind(kind)
		}
	}
	return kinds
}()

// KindOf finds the kind of a field's name, which must be a token, in any letter case.
func KindOf(name string) Kind {
	if name != "" && len(name) < len(kindsByShape) {
		if kind := kindsByShape[len(name)][name[0]%32]; kind != Other && equalsLower(name, lowerNames[kind]) {
			return kind
		}
	}
	return Other
}

// OfHTTP1Connection reports whether such a field manages an HTTP/1 connection, and so
// may not appear in HTTP/2.
func (k Kind) OfHTTP1Connection() bool {
	return k == Connection || k == KeepAlive || k == ProxyConnection || k == TransferEncoding || k == Upgrade
}

// Field is one header field. Its name has the letter case in which it was sent.
type Field struct {
	Name, Value string
	Kind        Kind
	// Sensitive says that HTTP/2 must not compress the field against earlier ones.
	Sensitive bool
}

// NewField returns a field with its Kind set.
func NewField(name, value string) Field { return Field{Name: name, Value: value, Kind: KindOf(name)} }

// LowerName is the field's name in lower case.
func (f *Field) LowerName() string {
	if f.Kind != Other {
		return lowerNames[f.Kind]
	}
	return strings.ToLower(f.Name)
}

// Header holds fields in the order in which they were sent.
type Header []Field

// Add appends a field.
func (h *Header) Add(name, value string) { *h = append(*h, NewField(name, value)) }

// Index returns the place of the first field of a kind, or -1.
func (h Header) Index(kind Kind) int {
	for i := range h {
		if h[i].Kind == kind {
			return i
		}
	}
	return -1
}

// Has reports whether there is a field of a kind.
func (h Header) Has(kind Kind) bool { return h.Index(kind) >= 0 }

// Get returns the value of the first field of a kind, or "".
func (h Header) Get(kind Kind) string {
	if i := h.Index(kind); i >= 0 {
		return h[i].Value
	}
	return ""
}

// Named returns the value of the first field with a name that has no Kind, in any letter case, or "".
func (h Header) Named(name string) string {
	for i := range h {
		if EqualFold(h[i].Name, name) {
			return h[i].Value
		}
	}
	return ""
}

// Delete removes the fields of a kind.
func (h *Header) Delete(kind Kind) {
	if h.Has(kind) {
		*h = slices.DeleteFunc(*h, func(f Field) bool { return f.Kind == kind })
	}
}

// Merge joins all fields of a kind into the first, and returns its place, or -1.
func (h *Header) Merge(kind Kind, separator string) int {
	first := h.Index(kind)
	if first < 0 || !(*h)[first+1:].Has(kind) {
		return first
	}
	var values []string
	for _, f := range *h {
		if f.Kind == kind {
			values = append(values, f.Value)
		}
	}
	(*h)[first].Value = strings.Join(values, separator)
	rest := (*h)[first+1:]
	rest.Delete(kind)
	*h = (*h)[:first+1+len(rest)]
	return first
}

// Tokens yields the members of the comma-separated lists in all fields of a kind.
func (h Header) Tokens(kind Kind) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range h {
			if h[i].Kind != kind {
				continue
			}
			for list := h[i].Value; list != ""; {
				var token string
				token, list, _ = strings.Cut(list, ",")
				token = TrimSpace(token)
				if token != "" && !yield(token) {
					return
				}
			}
		}
	}
}

// HasToken reports whether a list of that kind holds token, in any letter case.
func (h Header) HasToken(kind Kind, token string) bool {
	for member := range h.Tokens(kind) {
		if EqualFold(member, token) {
			return true
		}
	}
	return false
}

// TakeLength reads Content-Length, and leaves one such field with a plain number. It
// returns UnknownLength if there is none.
func (h *Header) TakeLength() (int64, error) {
	i := h.Merge(ContentLength, ",")
	if i < 0 {
		return UnknownLength, nil
	}
	field, length := &(*h)[i], int64(UnknownLength)
	var plain string
	for number := range strings.SplitSeq(field.Value, ",") {
		number = TrimSpace(number)
		n, err := strconv.ParseUint(number, 10, 63)
		if err != nil || length != UnknownLength && int64(n) != length {
			return 0, Invalid("Content-Length is %.40q, which is not one number", field.Value)
		}
		length = int64(n)
		plain = cmp.Or(strings.TrimLeft(number, "0"), "0")
	}
	field.Value = plain
	return length, nil
}

// Size is about how many bytes of memory the fields take.
func (h Header) Size() (size int64) {
	const fieldSize = 40
	for i := range h {
		size += int64(len(h[i].Name) + len(h[i].Value) + fieldSize)
	}
	return size
}
