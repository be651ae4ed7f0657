package docker

import (
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"go.uber.org/goleak"

	"github.com/zksidecar/zksidecar/test/dockertest"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// watched is a Watcher of a mock engine.
type watched struct {
	*Watcher
	*dockertest.Engine
	t       *testing.T
	failing atomic.Pointer[[]string]

	mu sync.Mutex
	// reported is the outcome at the latest call of Changed.
	reported string
}

func watch(t *testing.T, containers ...container.InspectResponse) *watched {
	return watchAndCompare(t, compareInterval, containers...)
}

func watchAndCompare(t *testing.T, interval time.Duration, containers ...container.InspectResponse) *watched {
	x := &watched{Engine: dockertest.New(t), t: t}
	x.failing.Store(new([]string))
	for _, c := range containers {
		x.Set(events.ActionStart, c)
	}
	x.Start()
	t.Setenv("DOCKER_HOST", x.Host)
	cfg := settings(t)
	changed := func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.reported = outcome(cfg, x.Containers()...)
	}
	var err error
	x.Watcher, err = NewWatcher(Options{Changed: changed, Failing: func() []string { return *x.failing.Load() }}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	x.compareInterval = interval
	var running sync.WaitGroup
	running.Go(func() { x.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return x
}

func (x *watched) await(want string) {
	x.t.Helper()
	zktest.Eventually(x.t, "the outcome is "+want, func() bool {
		x.mu.Lock()
		defer x.mu.Unlock()
		return x.reported == want
	})
}

func orders(name, ip string, labels ...string) container.InspectResponse {
	return dockertest.Container(name, ip, append(labels, "zksidecar.service=orders", "zksidecar.port=80")...)
}

func TestEventsAddAndRemoveContainers(t *testing.T) {
	a := orders("a", "172.17.0.2")
	x := watch(t, a, dockertest.Container("unlabelled", "172.17.0.8"), orders("job", "172.17.0.9", "com.docker.compose.oneoff=True"))
	x.await("172.17.0.2:80")

	a.State.Paused = true
	x.Set(events.ActionPause, a)
	x.await("a: it is paused")
	a.State.Paused = false
	x.Set(events.ActionUnPause, a)
	x.await("172.17.0.2:80")

	a.State.Health = &container.Health{Status: container.Unhealthy}
	x.Set(events.ActionHealthStatusUnhealthy, a)
	x.await("a: Docker says that it is unhealthy")
	a.State.Health.Status = container.Healthy
	x.Set(events.ActionHealthStatusHealthy, a)
	x.await("172.17.0.2:80")

	x.Set(events.ActionKill, a, "signal", "1")
	a.NetworkSettings.Networks["bridge"].IPAddress = netip.MustParseAddr("172.17.0.3")
	x.Set(events.ActionConnect, a)
	x.await("172.17.0.3:80")

	x.Set(events.ActionKill, a, "signal", "15")
	x.await("a: it is stopping")
	x.Set(events.ActionDie, a)
	x.await("")
	x.Set(events.ActionStart, a)
	x.await("172.17.0.3:80")
}

func TestALostEventIsMadeUpFor(t *testing.T) {
	a := orders("a", "172.17.0.2")
	a.State.Health = &container.Health{Status: container.Unhealthy}
	x := watchAndCompare(t, 20*time.Millisecond, a)
	x.await("a: Docker says that it is unhealthy")
	a.State.Health.Status = container.Healthy
	x.Set(dockertest.NoEvent, a)
	x.Set(dockertest.NoEvent, orders("b", "172.17.0.3"))
	x.await("172.17.0.2:80, 172.17.0.3:80")
	a.State.Running = false
	x.Set(dockertest.NoEvent, a)
	x.await("172.17.0.3:80")
}

func TestAContainerOnWhichTheEngineHangsDelaysNoOther(t *testing.T) {
	a := orders("a", "172.17.0.2")
	x := watch(t, a)
	x.await("172.17.0.2:80")
	x.Hang("a")
	x.Set(events.ActionPause, a)
	x.Set(events.ActionStart, orders("b", "172.17.0.3"))
	x.await("172.17.0.3:80, a: it is paused")
	x.Set(events.ActionDie, a)
	x.await("172.17.0.3:80")
}

func TestChangesWhileTheEngineIsUnreachableAreFound(t *testing.T) {
	b := orders("b", "172.17.0.3")
	x := watch(t, orders("a", "172.17.0.2"), b, orders("c", "172.17.0.4"))
	x.await("172.17.0.2:80, 172.17.0.3:80, 172.17.0.4:80")
	x.Stop()
	x.failing.Store(&[]string{"c"})
	x.await("172.17.0.2:80, 172.17.0.3:80, c: its checks failed while Docker was unreachable")
	if upToDate, problem := x.Status(); upToDate || problem == nil {
		t.Error("the status hides that the engine is unreachable")
	}

	x.Set(events.ActionDie, b)
	x.Set(events.ActionStart, orders("c", "172.17.0.3"))
	x.Set(events.ActionStart, orders("d", "172.17.0.5"))
	x.Start()
	x.await("172.17.0.2:80, 172.17.0.3:80, 172.17.0.5:80")
}
