package members

import (
	"slices"
	"testing"

	"github.com/zksidecar/zksidecar/registry"
)

func TestTheOrderOfNodesChangesNoStatus(t *testing.T) {
	nodes := []registry.Instance{{Host: "a", Exclusive: true}, {Host: "a"}, {Host: "b", Exclusive: true}}
	statuses := func() (all []Status) {
		for _, m := range slices.SortedFunc(slices.Values(List(Facts{Nodes: nodes})), InAddressOrder) {
			all = append(all, m.Status)
		}
		return all
	}
	first := statuses()
	slices.Reverse(nodes)
	if second := statuses(); !slices.Equal(first, second) {
		t.Errorf("got %v, and in reverse %v", first, second)
	}
}
