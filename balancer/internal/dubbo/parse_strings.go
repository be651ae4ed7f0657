package dubbo

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// quoteMark is a byte that UTF-8 never has.
const quoteMark = 0xff

// unescapeStrings rewrites valid JSON in place, so that each string is its own text between two
// quoteMarks. A string then needs no copy, however long it is.
func unescapeStrings(text []byte) ([]byte, error) {
	out := text[:0]
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '"':
			out = append(out, quoteMark)
		case b != '\\':
			out = append(out, b)
		case text[i+1] != 'u':
			i++
			out = append(out, "\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, text[i])])
		default:
			r := escapedUnit(text[i:])
			i += escapeLength - 1
			if utf16.IsSurrogate(r) {
				r = utf16.DecodeRune(r, escapedUnit(text[i+1:]))
				i += escapeLength
				if r == utf8.RuneError {
					return nil, badCall("a string has half of a surrogate pair")
				}
			}
			out = utf8.AppendRune(out, r)
		}
	}
	return out, nil
}

const escapeLength = len(`\u0000`)

// escapedUnit returns 0 unless text begins with such an escape.
func escapedUnit(text []byte) rune {
	if text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	unit, _ := strconv.ParseUint(string(text[2:escapeLength]), 16, 16) // the JSON is valid
	return rune(unit)
}
