//go:build interop

package interop

import (
	"net"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestCurator2AndASidecarReadEachOther(t *testing.T) {
	t.Parallel()
	for _, module := range []string{"curator2.12", "curator2.13"} {
		t.Run(module, func(t *testing.T) {
			zk := zktest.Start(t, zktest.Options{}).ConnectString()
			ours, theirs := rig.StartService(t, "127.0.0.11"), rig.StartService(t, "127.0.0.12")
			host, port, _ := net.SplitHostPort(theirs.Addr)
			java := startJava(t, module, "Instance", zk, "billing", host, port)
			sidecar := rig.StartSidecar(t, zk, ours.Flags("billing", append([]string{"--format=curator", "--weight=50", "--tag=canary"}, rig.Fast...)...)...)
			sidecar.AwaitPhase(api.Registered)
			awaitReady(java)

			if got, want := java.ask("list"), "["+ours.Addr+", "+theirs.Addr+"]"; got != want {
				t.Errorf("Curator lists %s, want %s", got, want)
			}
			sidecar.AwaitInstances("http.billing", ours.Addr, theirs.Addr)
			sidecar.AwaitInstances("canary.billing", ours.Addr)

			nodes := zktest.Observe(t, zk)
			nodes.Put("/dubbo/config/dubbo/billing.configurators", "{scope: application, key: billing, configs: [{side: provider, parameters: {disabled: true}}]}")
			sidecar.AwaitPhase(api.Disabled)
			eventuallyEqual(t, "what Curator lists under the rule", "["+theirs.Addr+"]", func() string { return java.ask("list") })

			// This shows that the program would notice a field of ours.
			nodes.Put("/services/billing/other", `{"name":"billing","id":"other","address":"127.0.0.13","port":1,"registrationTimeUTC":1,"serviceType":"DYNAMIC","zksidecar":{}}`)
			if got := java.ask("list"); !strings.Contains(got, `Unrecognized field "zksidecar"`) {
				t.Errorf("with an unknown field, Curator lists %s", got)
			}
		})
	}
}
