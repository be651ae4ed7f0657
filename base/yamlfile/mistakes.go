package yamlfile

import (
	"bytes"
	"regexp"
	"sort"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	// start is the indentation of a line, with the dashes of its lists.
	start = `^(?: |- )*`
	// beforeValue ends at each place where a space is a part of the structure.
	beforeValue = `^(?: *|(?: |- )*(?:-|[\w.-]+:)| *[\w.-]+)`
)

// lineMistakes are what a line may show. The library misreads those that are marked silent without an
// error: it takes them for a part of a key or a value.
var lineMistakes = []struct {
	pattern *regexp.Regexp
	silent  bool
	cause   string
}{
	{regexp.MustCompile("^\\s*(```|~~~)"), true, "this line is a code fence from a web page or a chat; remove it"},
	{regexp.MustCompile(`^(<{7}|={7}|>{7})( |$)`), true, "this line marks a conflict in git; resolve that first"},
	{regexp.MustCompile(beforeValue + `[\x{a0}\x{202f}]`), true, "this line has a no-break space, as text from a web page may; type a plain space in its place"},
	{regexp.MustCompile(beforeValue + `[\x{2000}-\x{200f}\x{2060}\x{3000}\x{feff}]`), true, "this line has a wide or invisible character where a plain space or nothing belongs; type the line again"},
	{regexp.MustCompile(start + `[\w.-]+：`), true, "this line has a full-width colon; type a plain colon and a space in its place"},
	{regexp.MustCompile(start + `-?\t`), false, "this line is indented with a tab; use spaces"},
	{regexp.MustCompile(`^ *[\w.-]+:[^\s]+\s*$`), false, "a space is missing after the colon"},
}

// plainWords has the cause for each of the library's messages, by a part of that message.
var plainWords = []struct{ part, cause string }{
	{"UTF-8", "this line is not UTF-8; save the file in that encoding"},
	{"control characters", "this line has a control character; remove it, and save the file as UTF-8"},
	{"mapping values are not allowed", "this line is indented too far, or its value has a colon and a space and needs quotes"},
	{"could not find expected ':'", "this line is not key: value"},
	{"did not find expected key", "this line is not indented like the others of its block, or has text after a closing quote"},
	{"did not find expected '-'", "this line is not indented like the others of its list, or has text after a closing quote"},
	{"block sequence entries", "a list must begin on the line below its key; put quotes around a - that is text"},
	{"unexpected end of stream", "a quote is not closed"},
	{"did not find expected ','", "a [ or { is not closed, or a comma is missing"},
	{"did not find expected node content", "a [ or { is not closed, or a value is missing"},
	{"cannot start any token", "put quotes around a value that starts with @, % or `"},
	{"escape", "a backslash has a meaning between double quotes; use single quotes"},
	{"expected alphabetic or numeric", `YAML gives a bare * or & a meaning of its own, so write "*" in quotes`},
	{"unknown anchor", `YAML gives a bare * or & a meaning of its own, so write "*" in quotes`},
}

var (
	lineWithEnd = regexp.MustCompile(`[^\r\n\x{85}\x{2028}\x{2029}]*(\r\n|[\r\n\x{85}\x{2028}\x{2029}]|$)`)
	noValue     = regexp.MustCompile(`^\s*(#|$)`)
	linePrefix  = regexp.MustCompile(`^yaml: (line \d+: )?`)
)

// splitLines ends a line where the library does.
func splitLines(text []byte) [][]byte { return lineWithEnd.FindAll(text, -1) }

// explain gives the line and the cause of the library's error for a text. The library's own line
// is often that of the enclosing block, so this looks for the fewest lines that give the same error.
func explain(text []byte, failure error) (line int, cause string) {
	lines := splitLines(text)
	last := sort.Search(len(lines)-1, func(i int) bool {
		first := bytes.Join(lines[:i+1], nil)
		_, err := parse(first)
		return err != nil && (err.Error() == failure.Error() || !utf8.Valid(first))
	})
	// Some mistakes make the next line wrong.
	previous := last - 1
	for previous > 0 && noValue.Match(lines[previous]) {
		previous--
	}
	for _, i := range []int{last, max(previous, 0)} {
		if cause := mistakeIn(lines[i], false); cause != "" {
			return i + 1, cause
		}
	}
	for _, words := range plainWords {
		if strings.Contains(failure.Error(), words.part) {
			return last + 1, words.cause
		}
	}
	return last + 1, "this is not YAML: " + linePrefix.ReplaceAllString(failure.Error(), "")
}

func mistakeIn(line []byte, onlySilent bool) string {
	for _, mistake := range lineMistakes {
		if (mistake.silent || !onlySilent) && mistake.pattern.Match(bytes.TrimRight(line, "\r\n")) {
			return mistake.cause
		}
	}
	return ""
}

// findMisread looks at each line on which text without quotes begins. Comments, and text in quotes
// or in a block, may hold anything.
func findMisread(node *yaml.Node, lines [][]byte) (*yaml.Node, string) {
	if node.Kind == yaml.ScalarNode && node.Style == 0 && node.Line <= len(lines) {
		if cause := mistakeIn(lines[node.Line-1], true); cause != "" {
			return node, cause
		}
	}
	for _, child := range node.Content {
		if found, cause := findMisread(child, lines); found != nil {
			return found, cause
		}
	}
	return nil, ""
}
