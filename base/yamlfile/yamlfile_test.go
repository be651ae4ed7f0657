package yamlfile

import (
	"regexp"
	"strings"
	"testing"
)

const sound = "# a comment\nzone: a\nmeta:\n  one: 1\n  two: 2\n"

func read(text string) error {
	root, err := File("f").Parse([]byte(text))
	if root != nil {
		_, err = File("f").Fields(root, "settings")
	}
	return err
}

func TestAMistakeNamesItsLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		sound + "\tthree: 3\n":                  "f:6: this line is indented with a tab",
		sound + "tag:\n\t- a\n":                 "f:7: this line is indented with a tab",
		"```yaml\n" + sound + "```\n":           "f:1: this line is a code fence",
		sound + "```\n":                         "f:6: this line is a code fence",
		"~~~\n" + sound + "~~~\n":               "f:1: this line is a code fence",
		sound + "\u00a0\u00a0three: 3\n":        "f:6: this line has a no-break space",
		sound + "  three:\u00a03\nport: 1\n":    "f:6: this line has a no-break space",
		sound + "more:\n  a:\u00a0b\n":          "f:7: this line has a no-break space",
		sound + "tag:\n  -\u00a0a\n":            "f:7: this line has a no-break space",
		"zone:\u00a0a\n\nport:\u00a01\n":        "f:1: this line has a no-break space",
		"zone:\u00a0a\n\n# why\nport: 1\n":      "f:1: this line has a no-break space",
		sound + "port\u200b: 1\n":               "f:6: this line has a wide or invisible character",
		sound + "port：1\n":                      "f:6: this line has a full-width colon",
		sound + "<<<<<<< HEAD\na: 1\n=======\n": "f:6: this line marks a conflict in git",
		"zone:a\nport: 1\n":                     "f:1: a space is missing after the colon",
		sound + "port:1\nhold: 1s\n":            "f:6: a space is missing after the colon",
		sound + "port 1\nhold: 1s\n":            "f:6: this line is not key: value",
		sound + " three: 3\nport: 1\n":          "f:6: this line is not indented like the others",
		sound + "   three: 3\nport: 1\n":        "f:6: this line is indented too far",
		sound + "why: disk: full\nport: 1\n":    "f:6: this line is indented too far, or its value has a colon",
		sound + "why: \"full\nport: 1\n":        "f:6: a quote is not closed",
		sound + "tag: [a, b\nport: 1\n":         "f:6: a [ or { is not closed",
		sound + "by: @ann\nport: 1\n":           "f:6: put quotes around a value that starts with @",
		sound + "watch: *\nport: 1\n":           `f:6: YAML gives a bare * or & a meaning of its own, so write "*"`,
		sound + "dir: \"C:\\dir\"\nport: 1\n":   "f:6: a backslash",
		sound + "by: Ren\xe9\nport: 1\n":        "f:6: this line is not UTF-8",
		sound + "by: \x1b\nport: 1\n":           "f:6: this line has a control character",
		sound + "zone: b\n":                     `f:6: "zone" is already on line 2`,
		sound + "---\nzone: b\n":                "f:7: a second document",
	} {
		for _, end := range []string{"\n", "\r\n", "\r"} {
			text := strings.ReplaceAll(text, "\n", end)
			if err := read(text); err == nil || !strings.HasPrefix(err.Error(), want) {
				t.Errorf("%q: got %v, want %s", text, err, want)
			}
		}
	}
}

func TestTextMayHoldWhatWouldBeAMistakeElsewhere(t *testing.T) {
	for _, text := range []string{
		"#\u00a0why\nzone: a # or\u00a0b\n", "why: 10\u00a0km\n", "why: note：\u3000full\n", "why: '\u00a0a'\n", "zone:\ta\n",
		"script: |\n  ```\n  \u00a0\ta\n", "tag:\n  - a\u00a0b\n",
	} {
		if err := read(text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sound + "\tthree: [3\n")
	f.Add("a: &a {b: 1}\n<<: *a\nc:")
	named := regexp.MustCompile(`^f:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, text string) {
		if err := read(text); err != nil && !named.MatchString(err.Error()) {
			t.Errorf("no line in %q", err)
		}
	})
}
