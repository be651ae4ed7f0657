package message

import (
	"encoding/binary"
	"math/bits"
	"net/http"
	"strings"
)

const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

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
	tokenBytes = newCharset(alphanumeric + "!#$%&'*+-.^_`|~")
	hostBytes  = newCharset(alphanumeric + "!$%&'()*+,-.:;=[]_~")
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

// ones and tops have the lowest and the highest bit of each byte of a word.
const ones, tops = 0x0101010101010101, 0x8080808080808080

func wordAt(s string, i int) uint64 { return binary.LittleEndian.Uint64([]byte(s[i : i+8])) }

// TextLength returns the place of the first control character that is no tab, or the length of s.
func TextLength(s string) int {
	// Take eight bytes at a time. The first that is below a space, or is DEL, gets its top
	// bit from the subtraction, where it had none before.
	n := 0
	for n+8 <= len(s) {
		word := wordAt(s, n)
		controls := ((word - ' '*ones) | ((word ^ 0x7f*ones) - ones)) &^ word & tops
		if controls == 0 {
			n += 8
			continue
		}
		if n += bits.TrailingZeros64(controls) / 8; s[n] != '\t' {
			return n
		}
		n++
	}
	for n < len(s) && (s[n] >= ' ' && s[n] != 0x7f || s[n] == '\t') {
		n++
	}
	return n
}

// EmptyLineEnd returns where the first empty line that follows an LF ends, or 0 if s has none.
func EmptyLineEnd(s string) int {
	for i := 0; i < len(s); i++ {
		// Pass over eight bytes at a time. An LF that a control character follows gives a zero byte.
		for ; i+9 <= len(s); i += 8 {
			word := (wordAt(s, i) ^ '\n'*ones) | wordAt(s, i+1)&(0xf0*ones)
			if zeros := (word - ones) &^ word & tops; zeros != 0 {
				i += bits.TrailingZeros64(zeros) / 8
				break
			}
		}
		switch {
		case strings.HasPrefix(s[i:], "\n\r\n"):
			return i + len("\n\r\n")
		case strings.HasPrefix(s[i:], "\n\n"):
			return i + len("\n\n")
		}
	}
	return 0
}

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
func EqualFold(s, ascii string) bool {
	return len(s) == len(ascii) && (s == ascii || strings.EqualFold(s, ascii))
}

// equalsLower compares a token with a name of the same length in lower case. Setting that bit
// turns no other byte of a token into a letter or a hyphen.
func equalsLower(token, lower string) bool {
	i := 0
	for ; i+8 <= len(token); i += 8 {
		if wordAt(token, i)|0x20*ones != wordAt(lower, i) {
			return false
		}
	}
	for ; i < len(token); i++ {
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
