package coordination_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestWaitingForMissingSettingsLeavesOneWatch(t *testing.T) {
	x := newFixture(t)
	c := x.newClient()
	exists := func(revision int64) bool { return revision != 0 }
	for _, dirExists := range []bool{false, true} {
		for i := range 10 {
			must(coordination.Setting{Path: fmt.Sprintf("%s/absent-%d", coordination.SettingsRoot, i)}.Await(t.Context(), c.s, exists, time.Now().Add(20*time.Millisecond)))
		}
		if watched := (&zktest.Server{Addr: x.addr}).Ask("wchp"); strings.Contains(watched, x.Chroot+coordination.SettingsRoot+"/absent-") {
			t.Errorf("the server still watches:\n%s", watched)
		}
		late := coordination.Setting{Path: fmt.Sprint(coordination.SettingsRoot, "/late-", dirExists)}
		listings := c.Traffic().Requests[zktest.OpChildren]
		got := async(func() coordination.Value { return must(late.Await(t.Context(), c.s, exists, forever)) })
		zktest.Eventually(t, "it waits", func() bool { return c.Traffic().Requests[zktest.OpChildren] > listings })
		must(c.s.Create(t.Context(), late.Path, session.Spec{Kind: session.Persistent, Parents: session.Persistent, Data: []byte("1")}))
		if value := receive(t, got); string(value.Data) != "1" {
			t.Errorf("got %+v", value)
		}
	}
}
