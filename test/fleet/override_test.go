//go:build fleet

package fleet

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestTakeOutAndWeighUnderLoad(t *testing.T) {
	w := newWorkstation(t)
	a, sidecarA := rig.StartOrders(t, w.zk, rig.Loopback(11))
	b, _ := rig.StartOrders(t, w.zk, rig.Loopback(12), "--format=curator")
	c := rig.StartService(t, rig.Loopback(13))
	w.putCurator("orders", c.Addr)
	caller := rig.StartSidecar(t, w.zk)
	caller.AwaitInstances("orders", a.Addr, b.Addr, c.Addr)
	load := rig.StartTraffic(t, "http://"+caller.Proxy+"/orders/")

	w.says(w.run("disable", "orders", a.Addr, "--by=ann", "--reason=leaks \x1b[2J & 100% 内存"), "orders "+a.Addr+" healthy added: disabled by ann at ")
	w.run("disable", "orders.zk.local", c.Addr, "--by=bob")
	caller.AwaitInstances("orders", b.Addr)
	load.Expect(b.Addr)
	sidecarA.AwaitPhase(api.Disabled)
	for _, s := range []*rig.Sidecar{sidecarA, caller} {
		w.says(s.Command("status").Stdout, "disabled by ann at ", `leaks \x1b[2J & 100% 内存`)
	}

	// It comes back as another version, and is still out.
	sidecarA.Stop()
	a.Kill()
	w.says(w.run("instances", "orders", "--all"), a.Addr+" gone")
	a.Start()
	sidecarA.Args = append(sidecarA.Args, "--meta=version=2")
	sidecarA.Start()
	sidecarA.AwaitPhase(api.Disabled)
	load.Expect(b.Addr)

	w.says(w.run("enable", "orders", a.Addr), "removed: disabled by ann")
	w.run("enable", "orders", c.Addr)
	w.run("disable", "orders", b.Addr)
	caller.AwaitInstances("orders", a.Addr, c.Addr)
	load.Expect(a.Addr, c.Addr)
	zktest.Eventually(t, "Curator's callers no longer find it", func() bool { return len(w.nodes.Children("/services/orders")) == 1 })

	weights := func(want string) {
		t.Helper()
		zktest.Eventually(t, "the weights are "+want, func() bool {
			var got []int
			orders, _ := caller.Service("orders")
			for _, in := range orders.Instances {
				got = append(got, in.Weight)
			}
			return fmt.Sprint(got) == want
		})
	}
	w.run("weight", "orders", a.Addr, "0")
	weights("[0 100]")
	load.Expect(c.Addr)
	w.says(w.run("weight", "orders", a.Addr, "900"), "added: weight 900", "removed: weight 0")
	weights("[900 100]")
	// 700 of 1,000 is twenty standard deviations from 900, and twelve from an even share.
	if share := load.Sample(1000)[a.Addr]; share < 700 {
		t.Errorf("weight 900 beside 100 got %d of 1000 requests", share)
	}
	w.run("weight", "orders", a.Addr, "reset")
	w.run("enable", "orders", b.Addr)
	weights("[100 100 100]")
	load.Expect(a.Addr, b.Addr, c.Addr)
	if left := w.rules("orders"); len(left) > 0 {
		t.Errorf("rules are left: %q", left)
	}
}

func TestDisablingAPrimaryHandsOverToItsStandby(t *testing.T) {
	w := newWorkstation(t)
	primary, _ := rig.StartOrders(t, w.zk, rig.Loopback(11), "--exclusive")
	standby := rig.StartService(t, rig.Loopback(12))
	caller := rig.StartSidecar(t, w.zk, standby.Flags("orders", append([]string{"--exclusive"}, rig.Fast...)...)...)
	zktest.Eventually(t, "there is a standby", func() bool { return strings.HasSuffix(w.run("services", "--long"), "orders 1 0 0 1 0 -") })
	w.run("disable", "orders", primary.Addr)
	caller.AwaitInstances("orders", standby.Addr)
	w.says(w.try("disable", "orders", standby.Addr).Stderr, "--force")
}

func TestAnInstanceInARulesLaneIsNoReplacement(t *testing.T) {
	w := newWorkstation(t)
	w.putProvider("orders", "127.0.0.1:80")
	w.putProvider("orders", "127.0.0.2:80")
	w.nodes.Put("/dubbo/config/dubbo/orders.tag-router", "tags: [{name: gray, addresses: ['127.0.0.2:80']}]")
	w.says(w.try("disable", "orders", "127.0.0.1:80").Stderr, "--force")
	w.run("disable", "orders", "127.0.0.2:80")
}

func TestConcurrentEditsMerge(t *testing.T) {
	w := newWorkstation(t)
	const instances = 12
	address := func(n int) string { return fmt.Sprintf("127.0.1.%d:80", n+1) }
	for n := range instances {
		w.putCurator("orders", address(n))
	}
	var running sync.WaitGroup
	var refused atomic.Int32
	for n := range instances {
		running.Go(func() {
			if result := w.try("disable", "orders", address(n)); strings.Contains(result.Stderr, "--force") {
				refused.Add(1)
			}
		})
		running.Go(func() { w.try("weight", "orders", address(0), fmt.Sprint(n+1)) })
	}
	running.Wait()
	orders := listJSON[fleet.Service](w, "services", "--long")[0]
	if orders.Healthy != 1 || orders.Disabled != instances-1 || refused.Load() != 1 || len(orders.Overrides) != instances {
		t.Errorf("want one instance left, one refusal and one weight; got %d refusals and %+v", refused.Load(), orders)
	}

	// Undoing everything leaves no trace, even of instances that are gone.
	w.nodes.Remove("/services/orders")
	for n := range instances {
		running.Go(func() { w.try("enable", "orders", address(n)) })
	}
	running.Wait()
	w.says(w.run("weight", "orders", address(0), "reset"), "gone removed: weight")
	if left := w.nodes.Children("/dubbo"); len(left) > 0 {
		t.Errorf("left in the Dubbo root: %q", left)
	}
}

func TestTakeOutAHost(t *testing.T) {
	w := newWorkstation(t)
	for _, service := range []string{"billing", "orders"} {
		w.putProvider(service, "127.0.0.1:80")
		w.putProvider(service, "[::1]:80")
	}
	w.putProvider("orders", "127.0.0.1:81")
	w.nodes.Put("/zksidecar/policy/orders", "a broken policy is no obstacle")
	w.putCurator("storefront", "localhost:80")
	states := func() (states string) {
		for _, in := range listJSON[fleet.Instance](w, "instances", "--host=127.0.0.1") {
			states += string(in.State) + " "
		}
		return states
	}

	w.run("disable", "orders", "127.0.0.1:81", "--by=ann", "--reason=corrupt cache")
	refusal := w.try("disable", "--host=127.0.0.1")
	w.says(refusal.Stderr, "storefront: no instance would be left", "--force")
	if got := states(); refusal.Status != 1 || got != "healthy healthy disabled healthy " {
		t.Errorf("after a refusal with status %d: %s", refusal.Status, got)
	}
	w.says(w.run("disable", "--host=127.0.0.1", "--force", "--by=bob"), "billing 127.0.0.1:80", "storefront localhost:80", "kept: disabled by ann")
	if got := states(); got != "disabled disabled disabled disabled " {
		t.Errorf("after disable: %s", got)
	}
	w.says(w.run("enable", "--host=127.0.0.1"), "kept: disabled by ann")
	if got := states(); got != "healthy healthy disabled healthy " {
		t.Errorf("Ann's instance must stay out: %s", got)
	}
	w.run("weight", "--host=::1", "5")
	w.says(w.run("instances", "billing", "--host=[::1]"), "billing [::1]:80 healthy - http 5")
}

func TestRefusalsWriteNothing(t *testing.T) {
	w := newWorkstation(t)
	w.putProvider("orders", "127.0.0.1:80")
	w.putProvider("orders", "127.0.0.2:80")
	foreign := url.QueryEscape("override://127.0.0.2:80/orders?category=configurators&disabled=true&timeout=5")
	w.nodes.Put("/dubbo/orders/configurators/"+foreign, "")
	for _, c := range []struct {
		args   string
		status int
		says   string
	}{
		{"disable oders 127.0.0.1:80", 1, "the nearest is orders"},
		{"disable canary.orders 127.0.0.1:80", 1, "selectors cannot be used here"},
		{"callers oders", 1, "the nearest is orders"},
		{"disable orders 127.0.0.1:81", 1, "orders has no instance at 127.0.0.1:81; the nearest is 127.0.0.1:80"},
		{"enable --host 127.0.0.22", 1, "no service has an instance at 127.0.0.22; the nearest is 127.0.0.2"},
		{"disable orders 127.0.0.1:80", 1, "--force"},
		{"weight orders 127.0.0.1:80 0", 1, "--force"},
		{"enable orders 127.0.0.2:80", 1, "stays disabled"},
		{"disable orders 127.0.0.1:80 --dubbo-root=off", 1, "orders"},
		{"disable orders", 2, "usage:"},
		{"disable --host=", 2, "is not an address"},
		{"disable --host 127.0.0.1:80", 2, "takes no port"},
		{"disable orders 127.0.0.1:0", 2, "the port is 0"},
		{"disable orders 127.0.0.256:80", 2, "is not an address"},
		{"weight orders 127.0.0.1:80", 2, "usage:"},
		{"weight orders 127.0.0.1:80 -1", 2, "from 0 to 1000000, or reset"},
		{"weight orders 127.0.0.1:80 1000001", 2, "from 0 to 1000000"},
		{"disable orders 127.0.0.1:80 --force --reason " + strings.Repeat("x", 201), 2, "the limit is 200"},
	} {
		if result := w.try(strings.Fields(c.args)...); result.Status != c.status || !strings.Contains(result.Stderr, c.says) {
			t.Errorf("%s: %+v", c.args, result)
		}
	}
	if rules := w.rules("orders"); !slices.Equal(rules, []string{foreign}) {
		t.Errorf("the rules are now %q", rules)
	}
}

func TestAnOverrideSurvivesALostReply(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	relay := zktest.NewRelay(t, addr)
	w := workstation{t, relay.Addr + chroot, zktest.Observe(t, addr+chroot)}
	w.putProvider("orders", "127.0.0.1:80")
	for _, step := range []struct {
		args, says string
		rules      int
	}{{"disable --force", "added: disabled", 1}, {"enable", "removed: disabled", 0}} {
		lost := relay.LoseReply(zktest.OpMulti)
		w.says(w.run(append(strings.Fields(step.args), "orders", "127.0.0.1:80")...), step.says)
		<-lost
		if rules := w.rules("orders"); len(rules) != step.rules {
			t.Errorf("after %s the rules are %q", step.args, rules)
		}
	}
}
