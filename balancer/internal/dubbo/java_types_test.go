package dubbo

import (
	"strings"
	"testing"
)

func TestParseType(t *testing.T) {
	for text, want := range map[string]string{
		"int[][]":                     "[[I",
		"a.B.C< a.D , ? extends T>[]": "[La.B$C;",
		"a.B$C.D":                     "a.B$C$D",
		"a.B<":                        "",
		"a.B<>":                       "",
		"?":                           "",
		"int, int":                    "",
		strings.Repeat("a.B<", 30) + "T" + strings.Repeat(">", 30): "",
	} {
		var got string
		if parsed := parseType(text); parsed != nil {
			got = parsed.className()
		}
		if got != want {
			t.Errorf("%q is %q, want %q", text, got, want)
		}
	}
}

func FuzzParseTypes(f *testing.F) {
	f.Add("long, java.util.Map<java.lang.String, ? super a.B.C>[]")
	f.Fuzz(func(t *testing.T, text string) {
		for _, parsed := range parseTypes(text) {
			if again := parseType(parsed.String()); again == nil || !isSameClass(again, parsed) {
				t.Errorf("%q is read again as %v", parsed, again)
			}
		}
	})
}
