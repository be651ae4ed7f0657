// Package host owns the services that a sidecar registers, and the orders that operators give
// for them. Apply makes the services match the settings, at a start, a reload or an upgrade.
package host

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/hostservice"
	"github.com/zksidecar/zksidecar/internal/state"
	"github.com/zksidecar/zksidecar/registry/advertise"
	"github.com/zksidecar/zksidecar/registry/registrar"
)

// Options is what stays the same for as long as the process runs.
type Options struct {
	hostservice.Options
	// StateDir is where maintenance is saved, or empty. Environment keeps it apart from that
	// of other sidecars in the directory.
	StateDir, Environment string
	// AwaitPredecessor returns when the process before this one was told to remove its nodes.
	AwaitPredecessor func(context.Context) (time.Time, error)
}

// Settings is what Apply can change.
type Settings struct {
	Services []config.Service
	// MayGrow says that later settings may have more services.
	MayGrow bool
	// Containers says that services come and go by themselves.
	Containers bool
	// Admin tells this sidecar's maintenance of all services from that of another.
	Admin      netip.AddrPort
	DrainDelay func(config.Service) time.Duration
}

// Host is the services of one sidecar.
type Host struct {
	opts     Options
	log      *slog.Logger
	lifetime context.Context
	running  sync.WaitGroup
	// changing counts the calls of Apply that have yet to take full effect.
	changing sync.WaitGroup

	// mu guards the rest, and the flag of each service. No service is added while it is held,
	// so none can miss an order for all.
	mu       sync.Mutex
	settings Settings
	services []*service
	// leaving are the services that the settings lack, and whose nodes may still exist.
	leaving []*service
	orders  Orders
	// finalDrains names the services that were drained by name with --final. Their containers
	// come and go, and each begins drained.
	finalDrains []string
	// flag is where orders.Maintenance is saved. It is nil before the first Apply or Inherit.
	flag *state.Flag
	// paused is what the next Apply goes on from, after Pause or Inherit.
	paused *State
	// moved names the services that the process before this one listed at another address.
	moved []string
	// stopping says that Stop has been called. Containers still come and go.
	stopping bool
	// containersGoOn is what Stop was told.
	containersGoOn bool
}

// service is a running host service.
type service struct {
	*hostservice.Service
	log *slog.Logger
	// flag is where its maintenance is saved.
	flag state.Flag
	// continues says that it goes on from a paused service at the same address.
	continues bool
	// dropped says that the settings lack it. It stays until ZooKeeper has had time to remove it.
	dropped bool

	lifetime context.Context
	cancel   context.CancelFunc
	done     chan struct{} // closed when Run has returned
}

// New returns a Host without services. Those that Apply starts run until lifetime ends.
func New(lifetime context.Context, opts Options, log *slog.Logger) *Host {
	opts.Occupants = registrar.NewOccupants(opts.Client, opts.Layout, log)
	return &Host{opts: opts, log: log, lifetime: lifetime}
}

// Wait returns when everything has stopped, after the end of the lifetime.
func (h *Host) Wait() { h.running.Wait() }

// Status describes each service, given the state of the sidecar's session.
func (h *Host) Status(zk api.Session) []api.HostService {
	list := []api.HostService{}
	for _, s := range h.all() {
		list = append(list, s.Status(zk))
	}
	return list
}

// NotReady describes the first service that has never been registered or a standby, or is empty.
// Containers come and go, and do not count.
func (h *Host) NotReady(zk api.Session) string {
	if s := find(h.wanted(), func(s *service) bool { return s.Config().Container == "" && !s.Ready() }); s != nil {
		return s.Status(zk).Explanation()
	}
	return ""
}

// AwaitContainers waits until ZooKeeper has confirmed each present container as registered or out.
// It gives up after limit on one whose checks have not passed. It reports false if a Pause or the
// end of the lifetime came first.
func (h *Host) AwaitContainers(limit time.Duration) bool {
	deadline := time.Now().Add(limit)
	for _, s := range h.wanted() {
		if s.Config().Container == "" {
			continue
		}
		checking, cancel := context.WithDeadline(s.lifetime, deadline)
		_, err := s.AwaitConfirmed(checking)
		cancel()
		if err != nil && s.State().Health == healthcheck.Passing {
			_, err = s.AwaitConfirmed(s.lifetime)
		}
		if err != nil && s.lifetime.Err() != nil && slices.Contains(h.wanted(), s) {
			return false
		}
	}
	return true
}

// FollowNetwork shows each service the network. It reports whether Apply would now move one.
func (h *Host) FollowNetwork(network advertise.Network) (outdated bool) {
	for _, s := range h.wanted() {
		outdated = s.FollowNetwork(network) || outdated
	}
	return outdated
}

// wanted lists the services that the settings have.
func (h *Host) wanted() []*service {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.services), func(s *service) bool { return s.dropped })
}

func (h *Host) all() []*service {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.services)
}

func (h *Host) newService(cfg config.Service) *service {
	s := &service{
		Service: hostservice.New(cfg, h.opts.Options, h.log),
		log:     h.log.With("service", cfg.Name),
		flag:    h.serviceFlag(cfg),
		done:    make(chan struct{}),
	}
	s.lifetime, s.cancel = context.WithCancel(h.lifetime)
	return s
}

func (h *Host) run(s *service) {
	h.running.Go(func() {
		defer close(s.done)
		s.Run(s.lifetime)
	})
}

func (s *service) confirmWithin(limit time.Duration) {
	ctx, cancel := context.WithTimeout(s.lifetime, limit)
	defer cancel()
	if _, err := s.AwaitConfirmed(ctx); err != nil {
		s.log.Warn("ZooKeeper has not confirmed the change", "cause", err)
	}
}
