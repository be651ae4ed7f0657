package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/api/types/network"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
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

func TestARestartOfTheSidecarFailsNoRequestToAContainer(t *testing.T) {
	connect := rig.Parallel(t)
	engine := dockertest.New(t)
	engine.Start()
	c, addr := startPublished(t, engine, "a")
	c.Config.Labels["zksidecar.warmup"] = "1h"
	engine.Set(events.ActionStart, c)
	s := startWithEngine(t, connect, engine, "--session-timeout=40s", "--check-timeout=1m")
	caller, o := rig.StartSidecar(t, connect), zktest.Observe(t, connect)
	caller.AwaitInstances("orders", addr)
	rig.StartTraffic(t, "http://"+caller.Proxy+"/orders/")
	wantOneNode := func(when, text string) {
		t.Helper()
		nodes := o.Children("/dubbo/orders/providers")
		if len(nodes) != 1 || !strings.Contains(nodes[0], text) || !strings.HasSuffix(nodes[0], "0000000000") {
			t.Fatalf("%s, the nodes are %v", when, nodes)
		}
	}
	// From now on its checks would need far longer to rise than the session lasts.
	s.Env = append(s.Env, "ZKSIDECAR_RISE=100000")
	for _, end := range []func(){func() { s.Stop() }, s.Kill} {
		end()
		wantOneNode("without a sidecar", "")
		s.Start()
		s.AwaitPhase(api.Registered)
		wantOneNode("after a restart", "timestamp%3D1767225600000") // the container's start, so no new warm-up
	}
}

func TestWhatAStopOfTheSidecarLeaves(t *testing.T) {
	connect := rig.Parallel(t)
	engine := dockertest.New(t)
	engine.Start()
	a, _ := startPublished(t, engine, "a")
	startPublished(t, engine, "b")
	own := rig.StartService(t, "127.0.0.1")
	s := startWithEngine(t, connect, engine, own.Flags("billing", "--drain-delay=1h", "--session-timeout=4s")...)
	mustSucceed(t, s.Command("ready", "--wait=30s"))
	o := zktest.Observe(t, connect)
	awaitNodes := func(service string, n int) {
		t.Helper()
		zktest.Eventually(t, fmt.Sprint(service, " has the nodes: ", n), func() bool { return len(o.Children("/dubbo/"+service+"/providers")) == n })
	}
	s.Signal(syscall.SIGTERM)
	awaitNodes("billing", 0)
	engine.Set(events.ActionDie, a)
	awaitNodes("orders", 1)
	zktest.Eventually(t, "a second signal has ended the drain delay", func() bool {
		s.Signal(syscall.SIGTERM)
		return !s.Running()
	})
	s.AwaitOutput("the containers stay registered")
	if sidecars := o.Children(registry.SidecarsRoot); len(sidecars) > 0 {
		t.Errorf("it is still listed as a running sidecar: %v", sidecars)
	}
	awaitNodes("orders", 0)
}

func TestLabelsAimNoCheckAtAnotherProgram(t *testing.T) {
	connect := rig.Parallel(t)
	var reached, redirected atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer other.Close()
	own := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		redirected.Add(1)
		http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
	}))
	defer own.Close()
	otherAddr := other.Listener.Addr().String()
	_, otherPort, _ := net.SplitHostPort(otherAddr)
	_, ownPort, _ := net.SplitHostPort(own.Listener.Addr().String())
	engine := dockertest.New(t)
	onHost := dockertest.Container("on-the-host", "127.0.0.1", "zksidecar.service=billing", "zksidecar.port="+otherPort)
	onHost.HostConfig.NetworkMode = "host"
	engine.Set(events.ActionStart, onHost)
	engine.Set(events.ActionStart, dockertest.Container("redirects", "127.0.0.1", "zksidecar.service=orders", "zksidecar.port="+ownPort,
		"zksidecar.check=http:////"+otherAddr+"/", "zksidecar.check-header=Host: "+otherAddr))
	engine.Start()
	s := startWithEngine(t, connect, engine, "--advertise=127.0.0.1")
	mustSucceed(t, s.Command("ready", "--wait=30s"))
	zktest.Eventually(t, "the check has run", func() bool { return redirected.Load() > 2 })
	if status := s.Status(); reached.Load() > 0 || len(status.Services) != 1 || len(status.Docker.Skipped) != 1 {
		t.Errorf("the other program got %d requests; the status has %+v and %+v", reached.Load(), status.Services, status.Docker)
	}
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
	engine.Stop()
	zktest.Eventually(t, "status shows the outage", func() bool { return strings.Contains(s.Command("status").Stdout, "Docker is unreachable") })
	mustSucceed(t, s.Command("ready"))
}

// An engine that shuts down closes its API, and then signals all containers, the sidecar's too.
func TestContainersLeaveWithASidecarWhoseEngineHasGone(t *testing.T) {
	connect := rig.Parallel(t)
	engine := dockertest.New(t)
	engine.Start()
	startPublished(t, engine, "a")
	s := startWithEngine(t, connect, engine)
	s.AwaitPhase(api.Registered)
	engine.StopAccepting()
	s.Stop()
	if nodes := zktest.Observe(t, connect).Children("/dubbo/orders/providers"); len(nodes) > 0 {
		t.Errorf("the nodes are %v", nodes)
	}
}
