package dubbo

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Types are written as in Java's source: "long", "byte[]", "java.util.Map<java.lang.String, a.B>".

const maxClassName = 500

var typePattern = regexp.MustCompile(`^[\pL_$][\pL\pN_$.]*(<[\pL\pN_$.,<>?\[\] ]+>)?(\[\])*$`)

var methodPattern = regexp.MustCompile(`^[\pL_][\pL\pN_$]*$`)

// isMethodName reports whether name could be that of a method. Dubbo's own, which begin with "$", are not.
func isMethodName(name string) bool { return methodPattern.MatchString(name) }

// splitTypes splits a list at the commas that are outside angle brackets.
func splitTypes(list string) (types []string) {
	depth, start := 0, 0
	for i, c := range list {
		switch {
		case c == '<':
			depth++
		case c == '>':
			depth--
		case c == ',' && depth == 0:
			types = append(types, strings.TrimSpace(list[start:i]))
			start = i + 1
		}
	}
	return append(types, strings.TrimSpace(list[start:]))
}

// erase returns a type without its type arguments, and those arguments.
func erase(name string) (erased string, arguments []string) {
	open, end := strings.IndexByte(name, '<'), strings.LastIndexByte(name, '>')
	if open < 0 || end < open {
		return name, nil
	}
	return name[:open] + name[end+1:], splitTypes(name[open+1 : end])
}

// binaryName is the name under which a provider finds a class. It has "$" before a nested
// class, where the source and Dubbo 3's definitions have a dot. Only the convention that
// classes begin with a capital tells which dots those are.
func binaryName(name string) string {
	name, _ = erase(name)
	for i, c := range name {
		if unicode.IsUpper(c) && i > 0 && name[i-1] == '.' && !strings.Contains(name, "$") {
			return name[:i] + strings.ReplaceAll(name[i:], ".", "$")
		}
	}
	return name
}

func isSameClass(a, b string) bool { return binaryName(a) == binaryName(b) }

// isClassName reports whether text looks like a class with its package.
func isClassName(text string) bool {
	dot := strings.LastIndexByte(text, '.')
	if dot <= 0 || len(text) > maxClassName {
		return false
	}
	first, _ := utf8.DecodeRuneInString(text[dot+1:])
	return unicode.IsUpper(first) && !strings.ContainsFunc(text, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && c != '.' && c != '_' && c != '$'
	})
}
