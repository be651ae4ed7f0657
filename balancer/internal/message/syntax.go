package message

import (
	"net/http"
	"strings"
)

const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// charset says which bytes may stand somewhere.
type charset [256]bool

func newCharset(has func(b byte) bool) *charset {
	var set charset
	for b := range set {
		set[b] = has(byte(b))
	}
	return &set
}

func oneOf(members string) func(byte) bool {
	return func(b byte) bool { return strings.IndexByte(members, b) >= 0 }
}

var (
	tokenBytes = newCharset(oneOf(alphanumeric + "!#$%&'*+-.^_`|~"))
	hostBytes  = newCharset(oneOf(alphanumeric + "!$%&'()*+,-.:;=[]_~"))
	textBytes  = newCharset(func(b byte) bool { return b >= ' ' && b != 0x7f || b == '\t' })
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

// TokenLength returns how many bytes at the start of s can be a method or a field's name.
func TokenLength(s string) int { return tokenBytes.span(s) }

// IsToken reports whether s can be a method or a field's name.
func IsToken(s string) bool { return s != "" && TokenLength(s) == len(s) }

// IsHost reports whether s can be a host with or without a port. It may be empty.
func IsHost(s string) bool { return hostBytes.span(s) == len(s) }

// IsTarget reports whether s can stand in a request's first line as its path and query.
// What the bytes mean, escapes included, is for the instance to judge.
func IsTarget(method, s string) bool {
	if s == "*" {
		return method == http.MethodOptions
	}
	return strings.HasPrefix(s, "/") && IsText(s) && strings.IndexByte(s, ' ') < 0 && strings.IndexByte(s, '\t') < 0
}

// IsText reports whether s has no control character but tabs.
func IsText(s string) bool { return TextLength(s) == len(s) }

// TextLength returns the place of the first control character that is no tab, or the length of s.
func TextLength(s string) int { return textBytes.span(s) }

// TrimSpace removes the spaces and tabs at both ends of s.
func TrimSpace(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	for s != "" && (s[len(s)-1] == ' ' || s[len(s)-1] == '\t') {
		s = s[:len(s)-1]
	}
	return s
}

// EqualFold compares without ASCII case. The lengths must agree, or Unicode folding
// would take the Kelvin sign for a k.
func EqualFold(s, ascii string) bool { return len(s) == len(ascii) && strings.EqualFold(s, ascii) }

// equalsLower compares a token with a name of the same length in lower case. Setting that bit
// turns no other byte of a token into a letter or a hyphen.
func equalsLower(token, lower string) bool {
	for i := range len(token) {
		if token[i]|0x20 != lower[i] {
			return false
		}
	}
	return true
}

// CutPrefixFold is strings.CutPrefix without ASCII case.
func CutPrefixFold(s, ascii string) (rest string, found bool) {
	if len(s) >= len(ascii) && strings.EqualFold(s[:len(ascii)], ascii) {
		return s[len(ascii):], true
	}
	return s, false
}
