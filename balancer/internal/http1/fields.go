package http1

import (
	"strings"
	"unsafe"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

// view returns b as a string that is valid only while b is unchanged.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// cutLine returns the first line of s without its CRLF or LF, and what follows.
func cutLine(s string) (line, rest string) {
	end := strings.IndexByte(s, '\n')
	switch {
	case end < 0:
		return s, ""
	case end > 0 && s[end-1] == '\r':
		return s[:end-1], s[end+1:]
	default:
		return s[:end], s[end+1:]
	}
}

// unfold returns the first field of s on one line, even if it was folded over several.
func unfold(s string) (line, rest string) {
	line, rest = cutLine(s)
	if !isContinuation(rest) {
		return line, rest
	}
	parts := []string{strings.TrimRight(line, " \t")}
	for isContinuation(rest) {
		line, rest = cutLine(rest)
		parts = append(parts, message.TrimSpace(line))
	}
	return strings.Join(parts, " "), rest
}

func isContinuation(s string) bool { return s != "" && (s[0] == ' ' || s[0] == '\t') }

func decidesFraming(kind message.Kind) bool {
	return kind == message.ContentLength || kind == message.TransferEncoding
}

// parseFields appends the fields at the start of s that follow the rules and are not
// folded. It returns the rest, which begins with the empty line if there was no other.
func parseFields(header message.Header, s string) (message.Header, string) {
	for {
		colon := message.TokenLength(s)
		if colon == 0 || colon == len(s) || s[colon] != ':' {
			return header, s
		}
		end := colon + message.TextLength(s[colon:])
		rest, ended := strings.CutPrefix(strings.TrimPrefix(s[end:], "\r"), "\n")
		if !ended || isContinuation(rest) {
			return header, s
		}
		header.Add(s[:colon], message.TrimSpace(s[colon+1:end]))
		s = rest
	}
}

// parseLine appends the field that is all of line, and reports whether it is one.
func parseLine(header message.Header, line string) (_ message.Header, ok bool) {
	header, rest := parseFields(header, line+crlf)
	return header, rest == ""
}

func atEmptyLine(s string) bool { return s == "" || s[0] == '\n' || strings.HasPrefix(s, crlf) }

// parseStrictly appends the fields of a request, which end at an empty line. A server
// behind us or a proxy before us might read a bad line in another way, so it is refused.
func parseStrictly(header message.Header, s string) (message.Header, error) {
	for {
		header, s = parseFields(header, s)
		if atEmptyLine(s) {
			return header, nil
		}
		line, rest := unfold(s)
		name, ok := line[:message.TokenLength(line)], false
		header, ok = parseLine(header, line)
		if !ok || decidesFraming(message.KindOf(name)) {
			// The value is left out, because it may be a secret.
			return header, message.Invalid("the header line that begins with %.40q is malformed", name)
		}
		s = rest
	}
}

// parseLeniently appends the fields of a response. It repairs or drops a bad line, as
// browsers do, unless the line might say where the body ends.
func parseLeniently(header message.Header, s string) (_ message.Header, repaired bool, _ error) {
	for {
		header, s = parseFields(header, s)
		if atEmptyLine(s) {
			return header, repaired, nil
		}
		line, rest := unfold(s)
		ok := false
		header, ok = parseLine(header, line)
		if !ok {
			repaired = true
			line = message.TrimSpace(line)
			name := line[:message.TokenLength(line)]
			header, ok = parseLine(header, name+message.TrimSpace(withoutControls(line[len(name):])))
			if !ok && decidesFraming(message.KindOf(name)) {
				return header, true, message.Invalid("its header line %.40q is malformed", line)
			}
		}
		s = rest
	}
}

// withoutControls replaces control characters with spaces. It works on bytes, because
// old servers send Latin-1.
func withoutControls(s string) string {
	if message.IsText(s) {
		return s
	}
	clean := []byte(s)
	for i := range clean {
		if !message.IsText(s[i : i+1]) {
			clean[i] = ' '
		}
	}
	return string(clean)
}
