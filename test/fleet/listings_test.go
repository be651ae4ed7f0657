//go:build fleet

package fleet

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestListingsShowTheSickAndWhoCalls(t *testing.T) {
	w := newWorkstation(t)
	healthy, _ := rig.StartOrders(t, w.zk, rig.Loopback(11), "--format=both", "--zone=dc-a", "--watch=billing")
	sick, sickSidecar := rig.StartOrders(t, w.zk, rig.Loopback(12), "--tag=blue")
	drained, drainedSidecar := rig.StartOrders(t, w.zk, rig.Loopback(13))
	sick.SetHealthy(false)
	sickSidecar.AwaitPhase(api.Unhealthy)
	drainedSidecar.Command("drain")
	// No root lists a service that has never been healthy.
	dead := rig.NewService(t, rig.Loopback(12))
	rig.StartSidecar(t, w.zk, dead.Flags("mail", rig.Fast...)...)
	w.putProvider("billing", "127.0.0.1:80")
	w.nodes.Put("/dubbo/billing/consumers/"+url.QueryEscape("consumer://127.0.0.9/billing?application=shop&category=consumers&release=3.3.6&token=s3cret"), "")
	w.run("policy", "set", "orders", "sticky=cookie")

	zktest.Eventually(t, "every state is counted", func() bool {
		return strings.HasSuffix(w.run("services", "--long"), "billing 1 0 0 0 0 - mail 0 1 0 0 0 - orders 1 1 1 0 0 sticky=cookie")
	})
	w.says(w.run("instances", "orders", "--all"), healthy.Addr+" healthy", "zone=dc-a", sick.Addr+" sick", "blue fails its checks", drained.Addr+" disabled", "drained")
	w.says(w.run("instances", "--host", rig.Loopback(12)), "mail "+dead.Addr+" sick", "has yet to pass its checks", "orders "+sick.Addr)

	// A sick instance can be taken out before it recovers.
	w.says(w.run("disable", "orders", sick.Addr), sick.Addr+" sick added")
	sick.SetHealthy(true)
	sickSidecar.AwaitPhase(api.Disabled)

	zktest.Eventually(t, "billing has both callers", func() bool { return len(listJSON[fleet.Caller](w, "callers", "billing")) == 2 })
	w.says(w.run("callers", "billing"), "dc-a orders", "127.0.0.9 dubbo 3.3.6 - shop")
	if callers := listJSON[fleet.Caller](w, "callers", "mail"); len(callers) > 0 {
		t.Errorf("mail has the callers %+v", callers)
	}
}

func TestListingsOfALargeFleet(t *testing.T) {
	const size = 2000
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	w := workstation{t, addr + chroot, zktest.Observe(t, addr+chroot)}
	rig.FillFleet(t, w.nodes, size)

	services := listJSON[fleet.Service](w, "services", "--long")
	if len(services) != size || slices.ContainsFunc(services, func(s fleet.Service) bool { return s.Healthy != 3 }) {
		t.Errorf("got %d services, the first %+v", len(services), services[0])
	}
	if got := len(listJSON[fleet.Sidecar](w, "sidecars")); got != size {
		t.Errorf("got %d sidecars", got)
	}
	if got := len(listJSON[fleet.Caller](w, "callers", rig.FleetService(7))); got != 5 {
		t.Errorf("got %d callers", got)
	}
	w.says(w.run("disable", "--host=127.1.0.7"), rig.FleetService(5), rig.FleetService(6), rig.FleetService(7))
}

func TestAForbiddenServiceIsReportedBesideTheRest(t *testing.T) {
	w := newWorkstation(t)
	for _, service := range []string{"orders", "secret"} {
		for n := range 2 {
			w.putProvider(service, fmt.Sprintf("127.0.0.%d:80", n+1))
		}
	}
	if _, err := w.nodes.Conn.SetACL(w.nodes.Chroot+"/dubbo/secret/providers", zk.DigestACL(zk.PermAll, "other", "password"), -1); err != nil {
		t.Fatal(err)
	}
	for _, args := range []string{"services --long", "instances --host=127.0.0.1", "disable --host=127.0.0.1"} {
		result := w.try(strings.Fields(args)...)
		if result.Status != 1 || !strings.Contains(result.Stdout, "orders") || !strings.Contains(result.Stderr, "a part of secret cannot be read") {
			t.Errorf("%s: %+v", args, result)
		}
	}
}

func TestAListingReadsOnlyThePoliciesAndHistoriesThatExist(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	relay := zktest.NewRelay(t, addr)
	w := workstation{t, relay.Addr + chroot, zktest.Observe(t, addr+chroot)}
	const plain = 20
	for n := range plain {
		w.putProvider(fmt.Sprint("plain", n), "127.0.0.1:80")
	}
	w.putProvider("sticky", "127.0.0.1:80")
	w.putProvider("with-tls", "127.0.0.1:80")
	w.nodes.Put("/staging/sticky/providers", "")
	// A policy in this form is inherited by the other environments.
	w.nodes.Put(registry.DefaultLayout.Policy("sticky"), `{"version":1,"keys":{"sticky":"source"}}`)
	w.nodes.Put(registry.DefaultLayout.TLSHistory("with-tls"), `{"use":"all","since":"2026-01-01T00:00:00Z"}`)

	const want = "sticky 1 0 0 0 0 sticky=source with-tls 0 0 1 0 0 -"
	w.says(w.run("services", "--long"), want)
	if reads := relay.Traffic().Requests[zktest.OpGetData]; reads >= 2*plain {
		t.Errorf("read the data of %d nodes", reads)
	}
	w.says(w.run("services", "--long", "--dubbo-root=/staging"), "sticky=source")
	for _, root := range []string{registry.PolicyRoot, registry.TLSRoot} {
		if _, err := w.nodes.Conn.SetACL(chroot+root, zk.WorldACL(zk.PermAll&^zk.PermRead), -1); err != nil {
			t.Fatal(err)
		}
	}
	w.says(w.run("services", "--long"), want)
}
