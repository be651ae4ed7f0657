//go:build faults

package faults

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestReleasedVersion(t *testing.T) {
	t.Parallel()
	released, zk := rig.Released(t, rig.FirstRelease), zktest.Start(t, zktest.Options{}).ConnectString()
	relay := zktest.NewRelay(t, zk)
	start := func(binary, connect string, flags ...string) (*rig.Sidecar, func(string)) {
		s := rig.NewSidecar(t, connect, slices.Concat(rig.Fast, flags)...)
		s.Args[0] = binary
		install := s.Install()
		s.Start()
		return s, install
	}
	a, b := rig.StartService(t, rig.Loopback(11)), rig.StartService(t, rig.Loopback(12))
	oldProvider, installProvider := start(released, zk, a.Flags("orders", "--weight=70", "--tag=blue", "--format=both")...)
	newProvider, downgrade := start(rig.Binary(t), zk, b.Flags("orders", "--weight=30", "--tag=green", "--format=both")...)
	oldCaller, installCaller := start(released, relay.Addr)
	newCaller, _ := start(rig.Binary(t), zk)
	reachesBoth := func(caller *rig.Sidecar) {
		t.Helper()
		caller.AwaitInstances("orders", a.Addr, b.Addr)
		for tag, want := range map[string]string{"blue": a.Addr, "green": b.Addr} {
			if status, body := caller.Get("/" + tag + ".orders/"); status != http.StatusOK || body != want {
				t.Errorf("%s: %d %s", tag, status, body)
			}
			if reply := caller.Ask("udp", tag+".orders.zk.local", dns.TypeSRV); len(reply.Answer) != 1 {
				t.Errorf("%s: %v", tag, reply)
			}
		}
	}
	command := func(s *rig.Sidecar, args ...string) {
		t.Helper()
		if result := s.Command(args...); result.Status != 0 {
			t.Fatalf("%v: %+v", args, result)
		}
	}

	// One fleet: each version sees the other's instance come, go and be upgraded.
	reachesBoth(oldCaller)
	reachesBoth(newCaller)
	rig.AwaitExit(t, newProvider.Upgrade())
	reachesBoth(oldCaller)
	command(newProvider, "drain")
	oldCaller.AwaitInstances("orders", a.Addr)
	command(newProvider, "resume")
	reachesBoth(oldCaller)

	// Overrides: a released caller obeys for an instance without a sidecar, and a released
	// provider takes itself out for Curator's callers.
	nodes, bare := zktest.Observe(t, zk), rig.StartService(t, rig.Loopback(13))
	at := netip.MustParseAddrPort(bare.Addr)
	nodes.Put("/services/orders/bare", fmt.Sprintf(`{"address":"%s","port":%d}`, at.Addr(), at.Port()))
	oldCaller.AwaitInstances("orders", a.Addr, b.Addr, bare.Addr)
	t.Run("overrides", func(t *testing.T) {
		load := rig.StartTraffic(t, "http://"+oldCaller.Proxy+"/orders/")
		operate := func(args ...string) {
			if result := rig.Run(t, append(args, "--zk", zk)...); result.Status != 0 {
				t.Fatalf("%v: %+v", args, result)
			}
		}
		operate("disable", "orders", a.Addr, "--reason=new disk")
		operate("weight", "orders", bare.Addr, "0")
		zktest.Eventually(t, "both have obeyed", func() bool {
			orders, _ := oldCaller.Service("orders")
			return len(orders.Instances) == 2 && orders.Instances[1].Weight == 0 && len(nodes.Children("/services/orders")) == 2
		})
		load.Expect(b.Addr)
		operate("enable", "orders", a.Addr)
		operate("weight", "orders", bare.Addr, "reset")
		zktest.Eventually(t, "both are back", func() bool {
			orders, _ := oldCaller.Service("orders")
			return len(orders.Instances) == 3 && orders.Instances[2].Weight == 100 && len(nodes.Children("/services/orders")) == 3
		})
		load.Expect(a.Addr, b.Addr, bare.Addr)
	})
	nodes.Remove("/services/orders/bare")
	reachesBoth(oldCaller)

	// A released sidecar cannot register by application, so a new one must not hide it that way.
	const ownNodes = "/services/a.B@zksidecar"
	start(rig.Binary(t), zk, b.Flags("a.B", "--protocol=dubbo")...)
	zktest.Eventually(t, "the new sidecar is registered by application", func() bool { return len(nodes.Children(ownNodes)) == 1 })
	oldCaller.AwaitInstances("a.B", b.Addr)
	oldDubbo, installDubbo := start(released, zk, a.Flags("a.B", "--protocol=dubbo")...)
	zktest.Eventually(t, "neither is registered by application", func() bool { return len(nodes.Children(ownNodes)) == 0 })
	newCaller.AwaitInstances("a.B", a.Addr, b.Addr)
	oldDubbo.Stop()
	installDubbo(rig.Binary(t))
	oldDubbo.Start()
	zktest.Eventually(t, "both are registered by application", func() bool { return len(nodes.Children(ownNodes)) == 2 })
	oldCaller.AwaitInstances("a.B", a.Addr, b.Addr)

	// Between these two versions it takes a restart, and the command says so.
	downgrade(released)
	for _, s := range []*rig.Sidecar{oldProvider, newProvider} {
		if result := s.Command("upgrade"); result.Status != 1 || !strings.Contains(result.Stderr, "has no upgrade; restart") {
			t.Errorf("%+v", result)
		}
	}

	// Saved peers, read while ZooKeeper is away.
	saved, _ := oldCaller.Service("orders")
	oldCaller.Stop()
	relay.Refuse()
	installCaller(rig.Binary(t))
	oldCaller.Start()
	reachesBoth(oldCaller)
	restored, _ := oldCaller.Service("orders")
	if diff := cmp.Diff(saved.Instances, restored.Instances, cmpopts.EquateComparable(netip.Addr{})); diff != "" || !restored.Stale {
		t.Errorf("stale is %v, and the peers differ:\n%s", restored.Stale, diff)
	}
	if reply := oldCaller.Ask("udp", "nothing.zk.local", dns.TypeA); reply.Rcode != dns.RcodeNameError {
		t.Errorf("the saved names are not in use: %v", reply)
	}

	// Saved maintenance.
	command(oldProvider, "maint", "on", "--reason=new disk")
	newCaller.AwaitInstances("orders", b.Addr)
	oldProvider.Stop()
	installProvider(rig.Binary(t))
	oldProvider.Start()
	if service := oldProvider.Status().Services[0]; service.Phase != api.InMaintenance || !strings.Contains(service.Summary, "new disk") {
		t.Errorf("%+v", service)
	}
	command(oldProvider, "maint", "off")
	reachesBoth(newCaller)
}
