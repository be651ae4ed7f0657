package fastpath

import (
	"encoding/binary"
	"errors"
	"strings"
	"unsafe"
)

var (
	// ErrUnusual marks a message that may well be valid, but is for net/http to judge.
	ErrUnusual = errors.New("not plain HTTP/1.1")
	// errIncomplete marks a message that is plain as far as it has arrived.
	errIncomplete = errors.New("incomplete")
)

const (
	crlf         = "\r\n"
	alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	// maxLengthDigits keeps a length within an int64.
	maxLengthDigits = 18
)

// charset says which bytes may stand somewhere.
type charset [256]bool

func newCharset(members string) *charset {
	var set charset
	for i := range len(members) {
		set[members[i]] = true
	}
	return &set
}

var (
	digits     = newCharset("0123456789")
	hexDigits  = newCharset("0123456789abcdefABCDEF")
	tokenBytes = newCharset(alphanumeric + "!#$%&'*+-.^_`|~")
)

// span returns how many bytes at the start of s are in the set.
func (set *charset) span(s string) int {
	for i := range len(s) {
		if !set[s[i]] {
			return i
		}
	}
	return len(s)
}

func (set *charset) holds(s string) bool { return set.span(s) == len(s) }

// isText reports whether s has no control character but tabs.
func isText(s string) bool {
	// Skip eight bytes at a time while none is below a space, or is DEL. A byte that
	// is gets its top bit from the subtraction, where it had none before.
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; len(s) >= 8; s = s[8:] {
		word := binary.LittleEndian.Uint64([]byte(s[:8]))
		if ((word-' '*ones)|((word^0x7f*ones)-ones))&^word&tops != 0 {
			break
		}
	}
	for i := range len(s) {
		if b := s[i]; b < ' ' && b != '\t' || b == 0x7f {
			return false
		}
	}
	return true
}

// view returns b as a string that is valid only while b is unchanged.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// cutLine returns the first line of s without its CRLF, and what follows.
func cutLine(s string) (line, rest string, err error) {
	end := strings.IndexByte(s, '\n')
	switch {
	case end < 0:
		return "", "", errIncomplete
	case end == 0 || s[end-1] != '\r':
		return "", "", ErrUnusual
	}
	return s[:end-1], s[end+1:], nil
}

// kind is what a header field means to a proxy.
type kind int

const (
	ordinary kind = iota
	host
	contentLength
	transferEncoding
	connection
	hopByHop // to be dropped, with no other meaning
	forwardedFor
	via
	upgrade
	http2Settings
	negotiating // asks for something that only net/http does
)

// kinds lists the fields that are not ordinary, by the length of their names.
var kinds = func() (byLength [20][]namedKind) {
	for name, k := range map[string]kind{
		"host": host, "content-length": contentLength, "transfer-encoding": transferEncoding,
		"connection": connection, "x-forwarded-for": forwardedFor, "via": via,
		"upgrade": upgrade, "http2-settings": http2Settings,
		"keep-alive": hopByHop, "proxy-connection": hopByHop, "proxy-authenticate": hopByHop, "proxy-authorization": hopByHop,
		"te": negotiating, "trailer": negotiating, "expect": negotiating, "x-forwarded-prefix": negotiating,
	} {
		byLength[len(name)] = append(byLength[len(name)], namedKind{name, k})
	}
	return byLength
}()

type namedKind struct {
	name string
	kind kind
}

func kindOf(name string) kind {
	if len(name) < len(kinds) {
		for _, known := range kinds[len(name)] {
			if name[0]|0x20 == known.name[0] && equalFold(name, known.name) {
				return known.kind
			}
		}
	}
	return ordinary
}

// equalFold compares without ASCII case. The lengths must agree, or Unicode folding
// would take the Kelvin sign for a k.
func equalFold(s, ascii string) bool { return len(s) == len(ascii) && strings.EqualFold(s, ascii) }

// fields are the header lines of a message.
type fields struct {
	kept []string // runs of whole lines that pass on as they came
	seen [negotiating + 1]bool
}

// scan reads header lines up to the empty one, and returns what follows that. It
// asks judge about each field that is not ordinary. Such a field may not repeat,
// unless it is just dropped.
func (f *fields) scan(s string, judge func(k kind, value string) (keep, plain bool)) (string, error) {
	*f = fields{kept: f.kept[:0]}
	for run := s; ; {
		line, rest, err := cutLine(s)
		if err != nil {
			return "", err
		}
		keep := line != ""
		if keep {
			colon := tokenBytes.span(line)
			if colon == 0 || colon == len(line) || line[colon] != ':' || !isText(line[colon:]) {
				return "", ErrUnusual
			}
			if k := kindOf(line[:colon]); k == hopByHop {
				keep = false
			} else if k != ordinary {
				var plain bool
				if keep, plain = judge(k, strings.Trim(line[colon+1:], " \t")); !plain || f.seen[k] {
					return "", ErrUnusual
				}
				f.seen[k] = true
			}
		}
		if !keep {
			f.kept = append(f.kept, run[:len(run)-len(s)])
			run = rest
		}
		if line == "" {
			return rest, nil
		}
		s = rest
	}
}

func (f *fields) appendTo(out []byte) []byte { return appendAll(out, f.kept...) }

func appendAll(out []byte, parts ...string) []byte {
	for _, part := range parts {
		out = append(out, part...)
	}
	return out
}

// parseLength reads a Content-Length in its one canonical spelling.
func parseLength(value string) (n int64, ok bool) {
	if value == "" || len(value) > maxLengthDigits || value[0] == '0' && value != "0" || !digits.holds(value) {
		return 0, false
	}
	for i := range len(value) {
		n = 10*n + int64(value[i]-'0')
	}
	return n, true
}

// parseConnection reads a Connection field that names no other field.
func parseConnection(value string) (closing, ok bool) {
	closing = equalFold(value, "close")
	return closing, closing || equalFold(value, "keep-alive")
}
