//go:build faults

package faults

import (
	"slices"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// The last release has one claim node for all roots. Each drain here lets an old and a new standby race.
func TestReleasedAndNewStandbysChooseOnePrimaryUnderOtherRoots(t *testing.T) {
	t.Parallel()
	released := rig.Released(t, rig.LastRelease)
	addr, chroot := zktest.Shared(t)
	succeed(t, rig.Run(t, "policy", "set", "db", "failback=on", "--force", "--dubbo-root=/staging", "--zk", addr+chroot))
	var sidecars []*rig.Sidecar
	for i, binary := range []string{released, rig.Binary(t), released, rig.Binary(t)} {
		flags := rig.StartService(t, rig.Loopback(11+i)).Flags("db", "--exclusive", "--dubbo-root=/staging", "--drain-delay=0s")
		s := rig.NewSidecar(t, addr+chroot, slices.Concat(rig.Fast, flags)...)
		s.Args[0] = binary
		s.Start()
		if i == 0 {
			s.AwaitPhase(api.Registered)
			watchForTwoNodes(t, zktest.Observe(t, addr+chroot), "/staging/db/providers")
		} else {
			s.AwaitPhase(api.Standby)
		}
		sidecars = append(sidecars, s)
	}
	primary := sidecars[0]
	for range 20 {
		former := primary
		succeed(t, former.Command("drain"))
		zktest.Eventually(t, "a standby has taken over", func() bool {
			i := slices.IndexFunc(sidecars, func(s *rig.Sidecar) bool { return s.Status().Services[0].Phase == api.Registered })
			primary = sidecars[max(i, 0)]
			return i >= 0
		})
		succeed(t, former.Command("resume"))
		former.AwaitPhase(api.Standby)
	}
}
