package e2e

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/api/types/network"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/dockertest"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func startWithEngine(t *testing.T, connect string, engine *dockertest.Engine, flags ...string) *rig.Sidecar {
	s := rig.NewSidecar(t, connect, slices.Concat(rig.Fast, flags, []string{"--docker"})...)
	s.Env = append(s.Env, "DOCKER_HOST="+engine.Host)
	s.Start()
	return s
}

// startPublished starts a container of "orders", whose port 80 is published at addr.
func startPublished(t *testing.T, engine *dockertest.Engine, name string) (c container.InspectResponse, addr string) {
	addr = rig.StartService(t, "127.0.0.1").Addr
	_, port, _ := net.SplitHostPort(addr)
	c = dockertest.Container(name, "127.0.0.99", "zksidecar.service=orders", "zksidecar.check=/health")
	c.NetworkSettings.Ports[network.MustParsePort("80")] = []network.PortBinding{{HostPort: port}}
	engine.Set(events.ActionStart, c)
	return c, addr
}

func TestContainersOutlastRestartsAndAnUpgrade(t *testing.T) {
	connect := rig.Parallel(t)
	engine := dockertest.New(t)
	a, addrA := startPublished(t, engine, "a")
	addrB := rig.StartService(t, rig.Loopback(12)).Addr
	ip, port, _ := net.SplitHostPort(addrB)
	engine.Set(events.ActionStart, dockertest.Container("b", ip, "zksidecar.service=orders", "zksidecar.port="+port))
	engine.Set(events.ActionStart, dockertest.Container("wrong", ip, "zksidecar.service=orders", "zksidecar.port=80", "zksidecar.check=exec:true"))
	s := startWithEngine(t, connect, engine)
	wantNotReady(t, s, "Docker is unreachable")

	engine.Start()
	mustSucceed(t, s.Command("ready", "--wait=30s"))
	o := zktest.Observe(t, connect)
	if nodes := o.Children("/dubbo/orders/providers"); len(nodes) != 2 {
		t.Fatalf("ready with the nodes %v", nodes)
	}
	if got := s.Command("status").Stdout; !strings.Contains(got, "The container wrong is not registered: zksidecar.check can probe only") {
		t.Errorf("status says:\n%s", got)
	}
	s.Stop()
	s.Start()
	mustSucceed(t, s.Command("ready", "--wait=30s"))
	s.AwaitInstances("orders", addrA, addrB)

	engine.Stop()
	rig.AwaitExit(t, s.Upgrade())
	mustSucceed(t, s.Command("ready"))
	if nodes := o.Children("/dubbo/orders/providers"); len(nodes) != 2 {
		t.Fatalf("after an upgrade without the engine, the nodes are %v", nodes)
	}
	engine.Set(events.ActionDie, a)
	engine.Start()
	s.AwaitInstances("orders", addrB)
}

func TestAContainerLeavesWhileAnotherStarts(t *testing.T) {
	connect := rig.Parallel(t)
	engine := dockertest.New(t)
	engine.Start()
	a, addr := startPublished(t, engine, "a")
	s := startWithEngine(t, connect, engine)
	s.AwaitInstances("orders", addr)

	engine.Set(events.ActionStart, dockertest.Container("slow", "127.0.0.1", "zksidecar.service=orders", "zksidecar.port=1", "zksidecar.check-interval=1h"))
	for range 20 {
		engine.Set(events.ActionDie, a)
		engine.Set(events.ActionStart, a)
	}
	_, other := startPublished(t, engine, "b")
	s.AwaitInstances("orders", addr, other)
	engine.Set(events.ActionKill, a, "signal", "15")
	o := zktest.Observe(t, connect)
	zktest.Eventually(t, "only b has a node", func() bool { return len(o.Children("/dubbo/orders/providers")) == 1 })
	s.AwaitInstances("orders", other)
}

func TestOrdersCoverContainersThatStartLater(t *testing.T) {
	connect := rig.Parallel(t)
	engine := dockertest.New(t)
	engine.Start()
	s := startWithEngine(t, connect, engine)
	c, _ := startPublished(t, engine, "a")
	s.AwaitPhase(api.Registered)
	replace := func(meanwhile func()) {
		engine.Set(events.ActionDie, c)
		awaitPhases(t, s, "")
		meanwhile()
		c, _ = startPublished(t, engine, "a")
	}
	for _, scope := range [][]string{nil, {"--service=orders"}} {
		mustSucceed(t, s.Command(append([]string{"maint", "on"}, scope...)...))
		replace(func() {})
		s.AwaitPhase(api.InMaintenance)
		mustSucceed(t, s.Command(append([]string{"maint", "off"}, scope...)...))
		s.AwaitPhase(api.Registered)
	}
	mustSucceed(t, s.Command("maint", "on"))
	replace(func() { mustSucceed(t, s.Command("maint", "off")) })
	s.AwaitPhase(api.Registered)

	replace(func() { mustSucceed(t, s.Command("drain", "--final")) })
	s.AwaitPhase(api.Drained)
}

func TestReadinessOfContainersNeedsNoEarlierCall(t *testing.T) {
	connect := rig.Parallel(t)
	engine := dockertest.New(t)
	engine.Start()
	startPublished(t, engine, "a")
	s := startWithEngine(t, connect, engine)
	s.AwaitPhase(api.Registered)
	time.Sleep(2 * time.Second)
	engine.Stop()
	zktest.Eventually(t, "status shows the outage", func() bool { return strings.Contains(s.Command("status").Stdout, "Docker is unreachable") })
	mustSucceed(t, s.Command("ready"))
}
