//go:build faults

package faults

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestUpgradeFromTheReleasedVersion(t *testing.T) {
	t.Parallel()
	released := rig.Released(t, rig.LastRelease)
	zk := zktest.Start(t, zktest.Options{}).ConnectString()
	orders := rig.StartService(t, "127.0.0.1")
	file := rig.TempFile(t, "sidecar.yaml", "")
	text := "check: /health\nservices:\n"
	add := func(names ...string) {
		for _, name := range names {
			text += fmt.Sprintf("- {service: %s, port: %d}\n", name, netip.MustParseAddrPort(orders.Addr).Port())
		}
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	start := func(flags ...string) *rig.Sidecar {
		s := rig.NewSidecar(t, zk, slices.Concat(rig.Fast, flags, []string{"--config", file})...)
		s.Args[0] = released
		install := s.Install()
		s.Start()
		install(rig.Binary(t))
		return s
	}
	command := func(s *rig.Sidecar, lines ...string) {
		t.Helper()
		for _, line := range lines {
			if result := s.Command(strings.Fields(line)...); result.Status != 0 {
				t.Fatalf("%s: %+v", line, result)
			}
		}
	}
	awaitPhases := func(s *rig.Sidecar, want string) {
		t.Helper()
		zktest.Eventually(t, "the phases are "+want, func() bool {
			var phases []string
			for _, service := range s.Status().Services {
				phases = append(phases, string(service.Phase))
			}
			return strings.Join(phases, " ") == want
		})
	}

	// The first sidecar serves orders. The others are in environments of their own.
	add("orders", "drained", "repaired")
	serving := start()
	drained := start("--dubbo-root=/a")
	restarted := start("--dubbo-root=/b")
	command(serving, "maint on", "maint off --service=orders", "maint off --service=drained", "drain --service=drained")
	command(drained, "drain")
	command(restarted, "maint on", "maint off --service=orders")
	awaitPhases(serving, "registered drained maintenance")
	serving.AwaitInstances("orders", orders.Addr)
	watchForGaps(t, zktest.Observe(t, zk), providers)
	load := rig.StartTraffic(t, "http://"+serving.Proxy+"/orders/")
	load.Expect(orders.Addr)

	add("added")
	rig.AwaitExit(t, serving.Upgrade(), drained.Upgrade())
	load.Expect(orders.Addr)
	awaitPhases(serving, "registered drained maintenance maintenance")
	awaitPhases(drained, "drained drained drained drained")
	command(serving, "resume", "maint off")
	awaitPhases(serving, "registered registered registered registered")

	// A restart finds the flags that the release saved.
	restarted.Stop()
	restarted.Start()
	awaitPhases(restarted, "registered maintenance maintenance maintenance")
}
