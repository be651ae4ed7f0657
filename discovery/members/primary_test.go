package members

import (
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/registry"
)

func TestAnExternalPrimaryIsHeldWhileAnotherSidecarVouchesForIt(t *testing.T) {
	addr, _ := registry.ParseAddress("10.0.0.1:5432")
	for _, left := range []registry.Cause{registry.CauseStop, registry.CauseFailed} {
		var m Memory
		m.Update(Reading{Nodes: NewNodes([]registry.Instance{{Host: addr.Host(), Port: addr.Port(), Exclusive: true}})}, time.Minute, time.Now())
		m.Update(Reading{
			Primary: registry.PrimaryRecord{}.WithPrimary(addr).WithLeft(left),
			Marks:   []Mark{{Mark: registry.Mark{Addr: addr, Cause: left}}, {Mark: registry.Mark{Addr: addr, Cause: registry.CauseVouching}}},
		}, time.Minute, time.Now())
		if list := new(Lister).List(&m, "db", "", map[Address]bool{}, true); len(list) != 1 || len(list[0].Serving) != 1 {
			t.Errorf("after one sidecar has left with the cause %s, the members are %+v", left, list)
		}
	}
}
