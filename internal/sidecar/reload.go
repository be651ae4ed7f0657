package sidecar

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/internal/admin"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/config"
)

var errStopping = api.Errorf(http.StatusServiceUnavailable, "nothing is changed, because the sidecar is stopping")

func badSettings(err error) error { return api.Errorf(http.StatusUnprocessableEntity, "%v", err) }

// errBlankFile is also for a file that is being written, and for a pipe at its second reading.
func errBlankFile(path string) error {
	return api.Errorf(http.StatusUnprocessableEntity, "%s is empty; to remove its last service, write services: []", path)
}

// Reload implements admin.Sidecar: it reads the settings again, and applies all that a
// running process can. Bad settings change nothing.
func (s *Sidecar) Reload(context.Context) (api.Reloaded, error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if s.successor.Load() != nil {
		return api.Reloaded{}, admin.ErrHandedOver
	}
	next, err := s.readSettings()
	if err == nil {
		err = s.applySettings(next)
	}
	if err != nil {
		s.log.Warn("not reloaded; the old settings stay", "cause", err)
		return api.Reloaded{}, err
	}
	added, dropped, ok := s.applyServices(next.Services)
	if !ok {
		return api.Reloaded{}, errStopping
	}
	var dropping sync.WaitGroup
	for _, h := range dropped {
		dropping.Go(func() { s.removeService(h, added) })
	}
	dropping.Wait()
	reloaded := api.Reloaded{Services: len(next.Services), NeedRestart: append([]string{}, s.cfg.NeedRestart(next)...)}
	reloaded.Upgradable = s.checkUpgradable() == nil
	s.log.Info("reloaded", "services", reloaded.Services)
	if len(reloaded.NeedRestart) > 0 {
		s.log.Warn("some changed settings need a new process; "+s.newProcessAdvice(), "settings", reloaded.NeedRestart)
	}
	return reloaded, nil
}

func (s *Sidecar) newProcessAdvice() string {
	if s.checkUpgradable() != nil {
		return "restart the sidecar"
	}
	return "`zksidecar upgrade` applies them"
}

func (s *Sidecar) readSettings() (next *config.Config, err error) {
	if s.cfg.File == "" && s.cfg.Balancer.RootCAs == nil && s.cfg.Session.TLS == nil {
		return nil, api.Errorf(http.StatusConflict, "there is nothing to reload; the sidecar was started without --config")
	}
	process.WithoutReaping(func() { next, err = config.Load(s.opts.Sources) })
	switch {
	case err != nil:
		return nil, badSettings(err)
	case next.File != "" && next.FileBlank:
		return nil, errBlankFile(next.File)
	case next.Layout != s.cfg.Layout:
		// The services have been checked against roots that are not in use.
		return nil, api.Errorf(http.StatusUnprocessableEntity, "dubbo-root and curator-root cannot be reloaded; %s", s.newProcessAdvice())
	}
	return next, nil
}

// applyServices reconfigures the host services that stay and starts the new ones. Those
// that are no longer wanted keep running until they are dropped. A sidecar that
// is stopping applies nothing.
func (s *Sidecar) applyServices(wanted []config.Service) (added, dropped []*hostService, ok bool) {
	s.controlling.Lock()
	defer s.controlling.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping {
		return nil, nil, false
	}
	dropped = slices.Clone(s.hostServices)
	for _, cfg := range wanted {
		if i := slices.IndexFunc(dropped, func(h *hostService) bool { return h.Matches(cfg) }); i >= 0 {
			dropped[i].Reconfigure(cfg)
			dropped = slices.Delete(dropped, i, i+1)
			continue
		}
		for old := range s.deregistering {
			if old.Matches(cfg) {
				old.cancel() // or it would go on to remove the new node
			}
		}
		added = append(added, s.newHostService(cfg))
	}
	// A drain also ends when its service restarts, so drainedAll alone is not enough.
	drained := s.drainedAll && !slices.ContainsFunc(s.hostServices, func(h *hostService) bool { return !h.Drained() })
	for _, h := range added {
		if i := slices.IndexFunc(dropped, func(old *hostService) bool { return old.Name() == h.Name() }); i >= 0 {
			h.InheritFrom(dropped[i].Service)
		}
		s.inheritMaintenance(h)
		if drained {
			h.Drain()
		}
		s.runService(h)
	}
	s.hostServices = slices.Concat(s.hostServices, added)
	return added, dropped, true
}

// removeService removes a host service, after any successor of that name has had time to
// register, so that a move to another address leaves no gap.
func (s *Sidecar) removeService(h *hostService, added []*hostService) {
	timeout := s.client.Status().Timeout
	for _, successor := range added {
		if checks := successor.Config().Health; successor.Name() == h.Name() {
			checking := time.Duration(max(checks.Rise, checks.Fall)) * (checks.Interval + checks.Timeout)
			s.confirmWithin(successor, checking+timeout)
		}
	}
	h.Stop()
	s.confirmWithin(h, timeout)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hostServices = slices.DeleteFunc(slices.Clone(s.hostServices), func(other *hostService) bool { return other == h })
	s.deregistering[h] = true
	s.running.Go(func() { s.awaitDeregistration(h) })
}

// awaitDeregistration keeps a dropped service's registrar until the removal is confirmed. A node
// that was left would last as long as the session, although nothing checks the service.
func (s *Sidecar) awaitDeregistration(h *hostService) {
	_, _ = h.AwaitConfirmed(h.lifetime) // fails only if the sidecar stops or the service is back
	h.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.deregistering, h)
}

func (s *Sidecar) confirmWithin(h *hostService, limit time.Duration) {
	ctx, cancel := context.WithTimeout(s.lifetime, limit)
	defer cancel()
	if _, err := h.AwaitConfirmed(ctx); err != nil {
		h.log.Warn("ZooKeeper has not confirmed the change", "cause", err)
	}
}
