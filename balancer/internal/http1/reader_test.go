package http1

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestBlockEndsAtTheFirstEmptyLineWhereverTheInputIsCut(t *testing.T) {
	random, parts := rand.New(rand.NewPCG(1, 1)), []string{"\r", "\n", crlf, "\t", "\v", "a", "\x8a", "abcdefg"}
	for range 5000 {
		var input, want string
		for range random.IntN(16) {
			input += parts[random.IntN(len(parts))]
		}
		wantEnded := false
		for line := range strings.Lines(input) {
			want += line
			wantEnded = isEmptyLine([]byte(line))
			if wantEnded {
				break
			}
		}
		for cut := range len(input) + 1 {
			r, text := reader{unread: []byte(input[:cut])}, []byte(nil)
			ended, _ := r.takeBlock(&text, len(input))
			if !ended {
				r.unread = []byte(input[cut:])
				ended, _ = r.takeBlock(&text, len(input))
			}
			if string(text) != want || ended != wantEnded {
				t.Fatalf("%q cut at %d gave %q, %v", input, cut, text, ended)
			}
		}
	}
}
