package sidecar

import (
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/docker"
)

// firstChecksLimit is how long readiness waits for the first checks of containers. Labels can make
// those last for ever.
const firstChecksLimit = 30 * time.Second

// containers is the state of --docker.
type containers struct {
	*docker.Watcher
	log *slog.Logger
	// skipped is from the latest call of services.
	skipped atomic.Pointer[[]api.SkippedContainer]
	// ready is set once, by notReady. A container that starts later must not affect the sidecar.
	ready atomic.Bool
	// read is when notReady first found that the containers had been read.
	read atomic.Pointer[time.Time]
}

func (s *Sidecar) newContainers() (*containers, error) {
	watcher, err := docker.NewWatcher(docker.Options{Changed: s.refreshServices, Failing: s.failingContainers}, s.log)
	c := &containers{Watcher: watcher, log: s.log}
	c.skipped.Store(new([]api.SkippedContainer))
	return c, err
}

func (s *Sidecar) failingContainers() (names []string) {
	for _, service := range s.host.Services() {
		if service.Container != "" && service.Health == healthcheck.Failing {
			names = append(names, service.Container)
		}
	}
	return names
}

// services gives the services of the settings and of the containers.
func (c *containers) services(cfg *config.Config) []config.Service {
	services, skipped := docker.Services(cfg, c.Containers())
	before := *c.skipped.Swap(&skipped)
	for _, each := range skipped {
		switch {
		case slices.Contains(before, each):
		case each.Misconfigured:
			c.log.Warn("a container cannot be registered", "container", each.Name, "cause", each.Problem)
		default:
			c.log.Info("a container is kept out", "container", each.Name, "cause", each.Problem)
		}
	}
	return services
}

func (c *containers) status() *api.Docker {
	status := &api.Docker{Skipped: *c.skipped.Load()}
	if _, problem := c.Status(); problem != nil {
		status.Problem = problem.Error()
	}
	return status
}

// notReady waits until the containers have been read, and each is registered or is out for a
// reason of its own. It is empty from then on.
func (c *containers) notReady(services func() []api.HostService) string {
	switch upToDate, problem := c.Status(); {
	case c.ready.Load():
		return ""
	case problem != nil:
		return "Docker is unreachable: " + problem.Error()
	case !upToDate:
		return "the containers have yet to be read"
	}
	c.read.CompareAndSwap(nil, new(time.Now()))
	for _, service := range services() {
		if delaysReadiness(service, time.Since(*c.read.Load())) {
			return service.Explanation()
		}
	}
	c.ready.Store(true)
	return ""
}

func delaysReadiness(service api.HostService, waited time.Duration) bool {
	return service.Container != "" && (service.Phase == api.Unconfirmed || service.Phase == api.Starting && waited < firstChecksLimit)
}

// noteContainersReady makes readiness last from the time that it is reached, even if nobody asks then.
func (s *Sidecar) noteContainersReady() {
	for tick := time.Tick(250 * time.Millisecond); s.Ready() != nil; {
		select {
		case <-s.life.inCharge().Done():
			return
		case <-tick:
		}
	}
}
