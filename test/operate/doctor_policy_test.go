//go:build operate

package operate

import (
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestDoctorShowsThePolicy(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		addr, chroot := zktest.Shared(t)
		observer, service := zktest.Observe(t, addr+chroot), rig.StartService(t, ownAddress)
		observer.Put(registry.DefaultLayout.Policy("orders"), `{"version":1,"keys":{"split":"canary:5,dc-b:50","mirror":"shadow"},"changed_by":"ann"}`)
		sidecar := startWithoutDNS(t, addr+chroot, api.Registered, service.Flags("orders", "--zone=dc-a", "--meta=zone=dc-b")...)
		sidecar.AwaitInstances("orders", service.Addr)
		notes := []string{"note policy: set by ann", `note policy: does not obey the keys ["mirror"]`, "note policy: has the selector canary", "note zone: goes to dc-b"}
		wantFindings(t, sidecar, "orders", notes...)

		observer.Put(registry.DefaultLayout.Policy("orders"), `{"version":2}`)
		zktest.Eventually(t, "the sidecar has read it", func() bool { return sidecar.Status().Followed[0].PolicyProblem != "" })
		wantFindings(t, sidecar, "orders", append([]string{"problem policy: format version 2"}, notes...)...)
	})
}
