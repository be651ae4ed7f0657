package sorted

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRandomEdits(t *testing.T) {
	random, compare := rand.New(rand.NewPCG(1, 2)), func(a, b *int) int { return *a - *b }
	var list []*int
	for range 1000 {
		var kept, removed, added []*int
		for _, p := range list {
			if random.IntN(8) == 0 {
				removed = append(removed, p)
			} else {
				kept = append(kept, p)
			}
		}
		for range random.IntN(6) {
			added = append(added, new(random.IntN(10)))
		}
		before, want := slices.Clone(list), slices.Concat(kept, added)
		edited := Edit(list, removed, added, compare)
		lacks := func(p *int) bool { return !slices.Contains(edited, p) }
		if !slices.Equal(list, before) || len(edited) != len(want) || slices.ContainsFunc(want, lacks) || !slices.IsSortedFunc(edited, compare) {
			t.Fatalf("%d elements without %d and with %d gave %d", len(list), len(removed), len(added), len(edited))
		}
		list = edited
	}
}
