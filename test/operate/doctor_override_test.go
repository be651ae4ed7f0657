//go:build operate

package operate

import (
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestDoctorGivesOverridesWithWhoAndWhy(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		addr, chroot := zktest.Shared(t)
		zk := addr + chroot
		out, sidecar := rig.StartOrders(t, zk, rig.Loopback(11))
		light, _ := rig.StartOrders(t, zk, rig.Loopback(12))
		rig.Run(t, "weight", "orders", light.Addr, "5", "--by=bob", "--zk", zk)
		rig.Run(t, "disable", "orders", out.Addr, "--by=ann", "--reason=new disk", "--zk", zk)
		sidecar.AwaitPhase(api.Disabled)
		wantFindings(t, sidecar, "orders",
			"note registration: Z: new disk. Run `zksidecar enable",
			"note override: Z: new disk. If that is no longer meant, run `zksidecar enable orders "+out.Addr+"`",
			"note override: weight 5 by bob",
			"note service: 1 node disabled",
			"note resolver: ")
	})
}
