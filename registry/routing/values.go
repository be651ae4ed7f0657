package routing

import (
	"strconv"
	"strings"
)

// values is the list after a "=" or "!=" in a condition. A long list of plain values costs one lookup.
type values struct {
	plain    map[string]bool
	patterns []string
}

func (v *values) add(word string) {
	switch {
	case strings.ContainsAny(word, "*~") || word[0] == '$':
		v.patterns = append(v.patterns, word)
	case v.plain == nil:
		v.plain = map[string]bool{word: true}
	default:
		v.plain[word] = true
	}
}

func (v *values) isEmpty() bool { return len(v.plain)+len(v.patterns) == 0 }

// match reports whether any of the values matches. caller is nil unless value is an instance's, and
// gives the meaning of "$key".
func (v *values) match(value string, caller params) bool {
	for _, pattern := range v.patterns {
		if strings.Contains(pattern, "~") {
			// Dubbo lets a bad range choose every instance, and no request.
			if within, ok := inRange(pattern, value); within || !ok && caller != nil {
				return true
			}
			continue
		}
		if key, isReference := strings.CutPrefix(pattern, "$"); isReference && caller != nil {
			pattern = caller(key)
		}
		if matchesGlob(pattern, value) {
			return true
		}
	}
	return v.plain[value]
}

// matchesGlob knows one "*", the last.
func matchesGlob(pattern, value string) bool {
	star := strings.LastIndexByte(pattern, '*')
	if star < 0 {
		return pattern == value
	}
	return strings.HasPrefix(value, pattern[:star]) && strings.HasSuffix(value, pattern[star+1:])
}

// inRange reads "1~100" and "~100".
func inRange(pattern, value string) (within, ok bool) {
	from, to, hasEnd := strings.Cut(strings.TrimRight(pattern, "~"), "~")
	to, _, _ = strings.Cut(to, "~")
	n, nOK := javaNumber(value)
	first, firstOK := javaNumber(from)
	last, lastOK := javaNumber(to)
	ok = hasEnd && from+to != "" && nOK && firstOK && lastOK
	return ok && first <= n && (n <= last || to == ""), ok
}

// javaNumber takes anything but digits for 0, as Dubbo does. ok is false if an int cannot hold the number.
func javaNumber(text string) (n int64, ok bool) {
	if text == "" || strings.TrimLeft(text, "0123456789") != "" {
		return 0, true
	}
	n, err := strconv.ParseInt(text, 10, 32)
	return n, err == nil
}
