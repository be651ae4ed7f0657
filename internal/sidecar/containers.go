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
	// ready is set once. A container that starts later must not affect the sidecar.
	ready atomic.Bool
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

// notReady says what awaitContainers still waits for, or is empty.
func (c *containers) notReady(services func() []api.HostService) string {
	switch _, problem := c.Status(); {
	case c.ready.Load():
		return ""
	case problem != nil:
		return "Docker is unreachable: " + problem.Error()
	}
	for _, service := range services() {
		if service.Container != "" && (service.Phase == api.Unconfirmed || service.Phase == api.Starting) {
			return service.Explanation()
		}
	}
	return "the containers have yet to be read"
}

// awaitContainers sets ready when the containers have been read, and each is registered or is out
// for a reason of its own.
func (s *Sidecar) awaitContainers() {
	inCharge := s.life.inCharge()
	select {
	case <-inCharge.Done():
		return
	case <-s.containers.Read():
	}
	s.refreshServices() // the report of the last one may be on its way
	for !s.host.AwaitContainers(firstChecksLimit) {
		// If an upgrade has paused the services, this waits for its outcome.
		if s.life.next() != nil || inCharge.Err() != nil {
			return
		}
	}
	s.containers.ready.Store(true)
}
