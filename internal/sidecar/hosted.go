package sidecar

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"reflect"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/process"
	"github.com/zksidecar/zksidecar/internal/state"
	"github.com/zksidecar/zksidecar/registry"
)

// hosted is one service beside the sidecar, at one advertised address. It turns
// the verdict of the checks and the operator's orders into the registrar's wish.
type hosted struct {
	sidecar *Sidecar
	name    string
	log     *slog.Logger
	life    context.Context
	cancel  context.CancelFunc
	// located is closed once addr and registrar are set.
	located chan struct{}
	// recheck signals that monitor has been replaced.
	recheck chan struct{}

	mu        sync.Mutex
	cfg       config.Service
	addr      netip.AddrPort
	addrWhy   string
	registrar *registry.Registrar
	monitor   *healthcheck.Monitor

	health       healthcheck.Health
	healthySince time.Time // zero until the checks first pass
	drained      bool
	maintenance  *state.Maintenance
	retired      bool
}

func (s *Sidecar) newHosted(cfg config.Service) *hosted {
	h := &hosted{
		sidecar: s, name: cfg.Name, log: s.log.With("service", cfg.Name), cfg: cfg, health: healthcheck.Unknown,
		located: make(chan struct{}), recheck: make(chan struct{}, 1),
	}
	h.life, h.cancel = context.WithCancel(s.life)
	h.monitor = healthcheck.NewMonitor(cfg.Health, nil, h.log)
	var err error
	if h.maintenance, err = h.flag().Load(); err != nil {
		h.log.Warn("taking an unreadable maintenance flag to be on; `zksidecar maint off` clears it", "cause", err)
	} else if h.maintenance != nil {
		h.log.Warn("in maintenance; `zksidecar maint off` ends it", "reason", h.maintenance.Reason)
	}
	return h
}

func (h *hosted) flag() state.Flag {
	return state.Flag{Dir: h.sidecar.cfg.StateDir, Service: h.name, Port: h.cfg.Port}
}

// succeed takes over the operator's orders and the last heartbeat of the same
// service at another address. It comes before run.
func (h *hosted) succeed(old *hosted) {
	old.mu.Lock()
	defer old.mu.Unlock()
	h.drained, h.maintenance = old.drained, cmp.Or(old.maintenance, h.maintenance)
	h.monitor = healthcheck.NewMonitor(h.cfg.Health, old.monitor, h.log)
	h.moveFlag(old.flag())
}

// moveFlag keeps a maintenance order where a restart and `maint off` will look
// for it after a change of port. The caller holds mu.
func (h *hosted) moveFlag(from state.Flag) {
	if h.maintenance == nil || from == h.flag() {
		return
	}
	if err := errors.Join(h.flag().Save(h.maintenance), from.Save(nil)); err != nil {
		h.log.Warn("the maintenance flag did not move to the new port, so a restart may end it; check --state-dir", "cause", err)
	}
}

// address gives the address to advertise. One that is not configured is known
// only once ZooKeeper has been reached.
func (s *Sidecar) address(cfg config.Service) (addr netip.AddrPort, why string) {
	ip, why := cfg.Advertise, "--advertise"
	if local := s.client.Status().LocalAddr; !ip.IsValid() && local.IsValid() {
		process.WithoutReaping(func() { ip, why = registry.ChooseAddress(local) })
	}
	return netip.AddrPortFrom(ip, cfg.AdvertisePort), why
}

func (h *hosted) run(ctx context.Context) {
	s, cfg := h.sidecar, h.config()
	if !cfg.Advertise.IsValid() {
		if _, err := s.client.Session(ctx); err != nil {
			return
		}
	}
	addr, why := s.address(cfg)
	h.log.Info("advertising", "address", addr, "source", why)
	registrar := registry.NewRegistrar(s.client, s.cfg.Roots, h.name, addr, h.log)
	h.update(func() { h.addr, h.addrWhy, h.registrar = addr, why, registrar })
	close(h.located)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { registrar.Run(ctx) })

	var checkAt netip.Addr
	process.WithoutReaping(func() { checkAt = registry.CheckAddress(addr.Addr()) })
	for ctx.Err() == nil {
		h.mu.Lock()
		monitor := h.monitor
		target := healthcheck.Target{Addr: netip.AddrPortFrom(checkAt, h.cfg.Port), Protocol: h.cfg.Protocol, Resolver: s.resolver}
		h.mu.Unlock()
		checking, replace := context.WithCancel(ctx)
		var checks sync.WaitGroup
		checks.Go(func() { monitor.Run(checking, target, func(health healthcheck.Health) { h.judge(monitor, health) }) })
		select {
		case <-ctx.Done():
		case <-h.recheck:
		}
		replace()
		checks.Wait()
	}
}

// update makes a change, and tells the registrar what follows from it.
func (h *hosted) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	switch {
	case h.registrar == nil:
	case h.retired, h.drained, h.maintenance != nil, h.health == healthcheck.Failing:
		h.registrar.Want(nil)
	case h.health == healthcheck.Passing:
		h.registrar.Want(&registry.Registration{Service: h.cfg.Service, Started: h.healthySince})
	}
}

func (h *hosted) judge(by *healthcheck.Monitor, health healthcheck.Health) {
	h.update(func() {
		if by != h.monitor || health == h.health {
			return
		}
		if health == healthcheck.Passing {
			if h.drained && !h.healthySince.IsZero() && h.health == healthcheck.Failing {
				h.log.Info("the service went down and came back, which ends the drain")
				h.drained = false
			}
			h.healthySince = time.Now()
		}
		h.health = health
	})
}

// checkAfresh starts the checks again. The caller holds mu.
func (h *hosted) checkAfresh() {
	h.monitor = healthcheck.NewMonitor(h.cfg.Health, h.monitor, h.log)
	select {
	case h.recheck <- struct{}{}:
	default:
	}
}

// distrust drops the verdict and the last heartbeat after an operator has had the
// service out. It may have been restarted too recently for the checks to know. The
// caller holds mu.
func (h *hosted) distrust() {
	h.health, h.monitor = healthcheck.Unknown, nil
	h.checkAfresh()
}

func (h *hosted) config() config.Service {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.cfg
}

// reconfigure keeps the old verdict until new checks reach theirs.
func (h *hosted) reconfigure(cfg config.Service) {
	h.update(func() {
		old, flag := h.cfg, h.flag()
		h.cfg = cfg
		h.moveFlag(flag)
		if cfg.Port != old.Port || cfg.Protocol != old.Protocol || !reflect.DeepEqual(cfg.Health, old.Health) {
			h.checkAfresh()
		}
	})
}

func (h *hosted) drain()  { h.update(func() { h.drained = true }) }
func (h *hosted) retire() { h.update(func() { h.retired = true }) }

func (h *hosted) isDrained() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.drained
}

func (h *hosted) resume() {
	h.update(func() {
		if h.drained {
			h.drained = false
			h.distrust()
		}
	})
}

// setMaintenance changes nothing unless the flag is saved.
func (h *hosted) setMaintenance(m *state.Maintenance) (err error) {
	h.update(func() {
		if err = h.flag().Save(m); err != nil {
			return
		}
		if m == nil && h.maintenance != nil {
			h.distrust()
		}
		h.maintenance = m
	})
	return err
}

func (h *hosted) heartbeat() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.monitor.Heartbeat()
}

// settle waits until ZooKeeper has confirmed the present wish.
func (h *hosted) settle(ctx context.Context) (registry.Standing, error) {
	select {
	case <-h.located:
		return h.registrar.Settle(ctx)
	case <-ctx.Done():
		_, err := h.sidecar.client.Session(ctx)
		return registry.Standing{}, cmp.Or(err, ctx.Err())
	}
}
