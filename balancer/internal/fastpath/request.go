package fastpath

import (
	"net/http"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

var (
	methodBytes = newCharset("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
	hostBytes   = newCharset(alphanumeric + "-._:[]")
	pathBytes   = newCharset(alphanumeric + "-._~!$&'()*+,;=:@/[]")
	queryBytes  = newCharset(alphanumeric + "-._~!$&'()*+,;=:@/[]?%\"<>\\^`{|}")
)

// Request is a whole request, body included. Its strings are views of a buffer, and
// are valid only until the next request is read.
type Request struct {
	Method string
	Host   string
	Target string // the path and query
	// Proxied says that the target was a whole URL, as it is sent to a proxy.
	Proxied bool
	Via     string
	Body    string
	// Close says that the client wants no further request on the connection.
	Close bool

	fields       fields
	length       int64
	forwardedFor string
	offersH2C    bool
}

// Edits are what a proxy changes in a request.
type Edits struct {
	Target string
	Prefix string // for X-Forwarded-Prefix, unless empty
	Client string // added to X-Forwarded-For
	Via    string // our name, added to Via
}

// parse reads the request at the start of s, and returns its size.
func (r *Request) parse(s string) (int, error) {
	*r = Request{fields: r.fields}
	if n := methodBytes.span(s); n < len(s) && s[n] != ' ' {
		return 0, ErrUnusual // not even HTTP, and a line may never end
	}
	line, rest, err := cutLine(s)
	if err != nil {
		return 0, err
	}
	authority, ok := r.parseLine(line)
	if !ok {
		return 0, ErrUnusual
	}
	if rest, err = r.fields.scan(rest, r.judge); err != nil {
		return 0, err
	}
	head := len(s) - len(rest)
	switch {
	case r.Host == "", r.Proxied && r.Host != authority, r.fields.seen[http2Settings] && !r.offersH2C:
		return 0, ErrUnusual
	case r.length > int64(socket.BufferSize-head):
		return 0, ErrUnusual
	case r.length > int64(len(rest)):
		return 0, errIncomplete
	}
	r.Body = rest[:r.length]
	return head + len(r.Body), nil
}

func (r *Request) parseLine(line string) (authority string, ok bool) {
	if line, ok = strings.CutSuffix(line, " HTTP/1.1"); !ok {
		return "", false
	}
	r.Method, r.Target, _ = strings.Cut(line, " ")
	if r.Target, r.Proxied = strings.CutPrefix(r.Target, "http://"); r.Proxied {
		end := hostBytes.span(r.Target)
		authority, r.Target = r.Target[:end], r.Target[end:]
		if name, port, _ := strings.Cut(authority, ":"); strings.ContainsAny(name, "[]") || !digits.holds(port) {
			return "", false
		}
	}
	return authority, r.Method != "" && r.Method != http.MethodConnect && isPlainTarget(r.Target)
}

func isPlainTarget(target string) bool {
	if !strings.HasPrefix(target, "/") {
		return false
	}
	for {
		switch target = target[pathBytes.span(target):]; {
		case target == "":
			return true
		case target[0] == '?':
			return queryBytes.holds(target)
		case target[0] == '%' && len(target) >= 3 && hexDigits.holds(target[1:3]):
			target = target[3:]
		default:
			return false
		}
	}
}

func (r *Request) judge(k kind, value string) (keep, plain bool) {
	switch k {
	case host:
		r.Host = value
		return true, hostBytes.holds(value)
	case contentLength:
		r.length, plain = parseLength(value)
		return true, plain
	case connection:
		// Java's client offers h2c with every request. The offer is dropped.
		r.offersH2C = equalFold(value, "upgrade, http2-settings")
		r.Close, plain = parseConnection(value)
		return false, plain || r.offersH2C
	case upgrade:
		return false, value == "h2c"
	case http2Settings:
		return false, true
	case forwardedFor:
		r.forwardedFor = value
		return false, value != ""
	case via:
		r.Via = value
		return false, value != ""
	default:
		return false, false
	}
}

// appendTo appends the request as an instance is to get it.
func (r *Request) appendTo(out []byte, edits Edits) []byte {
	out = appendAll(out, r.Method, " ", edits.Target, " HTTP/1.1\r\n")
	out = r.fields.appendTo(out)
	out = appendAll(out, "X-Forwarded-For: ", r.forwardedFor, separator(r.forwardedFor), edits.Client, crlf)
	out = appendAll(out, "Via: ", r.Via, separator(r.Via), "1.1 ", edits.Via, crlf)
	if edits.Prefix != "" {
		out = appendAll(out, "X-Forwarded-Prefix: ", edits.Prefix, crlf)
	}
	return appendAll(out, crlf, r.Body)
}

func separator(list string) string {
	if list == "" {
		return ""
	}
	return ", "
}
