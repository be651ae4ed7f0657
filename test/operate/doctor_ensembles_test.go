//go:build operate

package operate

import (
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestDoctorExaminesEachEnsemble(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		addr, home := zktest.Shared(t)
		_, west := zktest.Shared(t)
		rig.StartOrders(t, addr+west, ownAddress)
		ensembles := []string{"--ensemble=west=" + addr + west, "--ensemble=north=" + zktest.Addr(t)}
		sidecar := rig.StartSidecar(t, addr+home, ensembles...)
		zktest.Eventually(t, "it reads west", func() bool { _, err := sidecar.Service("orders"); return err == nil })
		for _, args := range [][]string{{"--admin", sidecar.Admin}, append(ensembles, "--admin=off", "--zk", addr+home)} {
			result := rig.Run(t, append(args, "doctor", "--json", "orders")...)
			for _, want := range []string{"There is a session with ensemble west at", `"problem","topic":"zookeeper","message":"There is no session with ensemble north at`, "orders takes connections at"} {
				if !strings.Contains(result.Stdout, want) || result.Status != 1 {
					t.Errorf("%v: %q is missing from %+v", args, want, result)
				}
			}
		}
	})
}
