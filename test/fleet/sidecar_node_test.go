//go:build fleet

package fleet

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// expectNoWrites watches for longer than a sidecar goes without looking at its node.
func expectNoWrites(t *testing.T, relay *zktest.Relay) {
	t.Helper()
	writes := func() int {
		ops := relay.Traffic().Requests
		return ops[zktest.OpCreate] + ops[zktest.OpSetData] + ops[zktest.OpDelete] + ops[zktest.OpMulti]
	}
	before := writes()
	time.Sleep(fleet.AnnounceInterval + time.Second)
	if after := writes(); after != before || before == 0 {
		t.Errorf("%d writes at the start, and %d at rest", before, after-before)
	}
}

func TestASidecarKeepsOneNode(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	w, relay := workstation{t, addr + chroot, zktest.Observe(t, addr+chroot)}, zktest.NewRelay(t, addr)
	billing := rig.StartService(t, "127.0.0.1")
	w.putProvider("billing", billing.Addr)
	config := rig.TempFile(t, "zksidecar.yaml", "services: []\n")
	s := rig.NewSidecar(t, relay.Addr+chroot, append([]string{"--config", config}, rig.Fast...)...)
	s.Install()
	s.Start()
	awaitOne := func(when, services, follows string) {
		t.Helper()
		zktest.Eventually(t, "there is one node "+when, func() bool {
			status, list := s.Status(), listJSON[fleet.Sidecar](w, "sidecars")
			return len(list) == 1 && list[0].Started.Equal(status.Started.Truncate(time.Millisecond)) && list[0].Version == status.Version &&
				strings.Join(list[0].ServiceNames(), " ") == services && strings.Join(list[0].Follows, " ") == follows &&
				!slices.ContainsFunc(list[0].Services, func(h fleet.HostService) bool { return h.Address == "" })
		})
	}
	awaitOne("at the start", "", "")

	if err := os.WriteFile(config, []byte("services:\n- {service: orders, port: 80, advertise: 127.0.0.1, check: 'exec:true'}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.Command("reload")
	s.AwaitPhase(api.Registered)
	s.Get("/billing/")
	awaitOne("after a reload and a call", "orders", "billing")
	expectNoWrites(t, relay)

	w.nodes.Remove(registry.SidecarsRoot)
	awaitOne("after it was deleted", "orders", "billing")
	if err := zktest.Expire(relay); err != nil {
		t.Fatal(err)
	}
	awaitOne("in a new session", "orders", "billing")

	// A lease keeps the old process and its session.
	rig.Fetch(t, "POST", "http://"+s.Admin+"/v1/locks/job?ttl=5m")
	old := s.Upgrade()
	awaitOne("after an upgrade", "orders", "billing")
	if rig.Exited(old) {
		t.Error("the old process has exited, so the test shows nothing")
	}
}

func TestARefusedNodeIsReportedOnce(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	w, relay := workstation{t, addr + chroot, zktest.Observe(t, addr+chroot)}, zktest.NewRelay(t, addr)
	w.nodes.Put(registry.SidecarsRoot, "")
	if _, err := w.nodes.Conn.SetACL(chroot+registry.SidecarsRoot, zk.WorldACL(zk.PermRead), -1); err != nil {
		t.Fatal(err)
	}
	const warning = "cannot write this sidecar's node"
	orders, s := rig.StartOrders(t, relay.Addr+chroot, "127.0.0.1")
	s.AwaitOutput(warning)
	s.AwaitInstances("orders", orders.Addr)
	time.Sleep(fleet.AnnounceInterval + time.Second) // it tries again, with what it now follows
	expectNoWrites(t, relay)
	if count := strings.Count(s.Output(), warning); count != 1 {
		t.Errorf("it warned %d times", count)
	}
}
