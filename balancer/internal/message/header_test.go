package message

import (
	"strings"
	"testing"
)

func TestOnlyAKindsOwnNameHasThatKind(t *testing.T) {
	for kind, name := range lowerNames {
		if got := KindOf(strings.ToUpper(name)); got != Kind(kind) || KindOf(name) != got {
			t.Errorf("KindOf(%q) = %d, want %d", name, got, kind)
		}
		for place := range len(name) {
			for b := range 256 {
				changed := name[:place] + string([]byte{byte(b)}) + name[place+1:]
				if IsToken(changed) && !strings.EqualFold(changed, name) && KindOf(changed) != Other {
					t.Errorf("%q has a kind", changed)
				}
			}
		}
	}
}
