package sidecar

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/internal/admin"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/process"
)

// Reload implements admin.Sidecar: it reads the settings again and applies those
// of the host services. Bad settings change nothing.
func (s *Sidecar) Reload(context.Context) (admin.Reloaded, error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	next, err := s.readSettings()
	if err != nil {
		s.log.Warn("not reloaded; the old settings stay", "cause", err)
		return admin.Reloaded{}, err
	}
	added, dropped, ok := s.adopt(next.Services)
	if !ok {
		return admin.Reloaded{}, admin.Errorf(http.StatusServiceUnavailable, "not reloaded, because the sidecar is stopping")
	}
	var dropping sync.WaitGroup
	for _, h := range dropped {
		dropping.Go(func() { s.drop(h, added) })
	}
	dropping.Wait()
	reloaded := admin.Reloaded{Services: len(next.Services), NeedRestart: append([]string{}, s.cfg.NeedRestart(next)...)}
	s.log.Info("reloaded", "services", reloaded.Services)
	if len(reloaded.NeedRestart) > 0 {
		s.log.Warn("some changed settings apply only after a restart", "settings", reloaded.NeedRestart)
	}
	return reloaded, nil
}

func (s *Sidecar) readSettings() (next *config.Config, err error) {
	if s.cfg.File == "" {
		return nil, admin.Errorf(http.StatusConflict, "there is nothing to reload; the sidecar was started without --config")
	}
	process.WithoutReaping(func() { next, err = config.Load(s.opts.Sources) })
	switch {
	case err != nil:
		return nil, admin.Errorf(http.StatusUnprocessableEntity, "%v", err)
	case next.FileBlank:
		// So is one that is being written, and a pipe at its second reading.
		return nil, admin.Errorf(http.StatusUnprocessableEntity, "%s is empty; to remove its last service, write services: []", next.File)
	case next.Roots != s.cfg.Roots:
		// The services have been checked against roots that are not in use.
		return nil, admin.Errorf(http.StatusUnprocessableEntity, "dubbo-root and curator-root cannot be reloaded; restart the sidecar")
	}
	return next, nil
}

// adopt reconfigures the host services that stay and starts the new ones. Those
// that are no longer wanted keep running until they are dropped. A sidecar that
// is stopping adopts nothing.
func (s *Sidecar) adopt(wanted []config.Service) (added, dropped []*hosted, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping {
		return nil, nil, false
	}
	dropped = slices.Clone(s.hosted)
	for _, cfg := range wanted {
		if i := slices.IndexFunc(dropped, func(h *hosted) bool { return h.isFor(cfg) }); i >= 0 {
			dropped[i].reconfigure(cfg)
			dropped = slices.Delete(dropped, i, i+1)
			continue
		}
		for old := range s.leaving {
			if old.isFor(cfg) {
				old.cancel() // or it would go on to remove the new node
			}
		}
		added = append(added, s.newHosted(cfg))
	}
	for _, h := range added {
		if i := slices.IndexFunc(dropped, func(old *hosted) bool { return old.name == h.name }); i >= 0 {
			h.succeed(dropped[i])
		}
		s.running.Go(func() { h.run(h.life) })
	}
	s.hosted = slices.Concat(s.hosted, added)
	return added, dropped, true
}

// isFor reports whether cfg describes the same node: the same name and address.
func (h *hosted) isFor(cfg config.Service) bool {
	h.mu.Lock()
	old, current := h.cfg, h.addr
	h.mu.Unlock()
	if cfg.Name != old.Name || cfg.AdvertisePort != old.AdvertisePort {
		return false
	}
	next, _ := h.sidecar.address(cfg)
	return cfg.Advertise == old.Advertise || (current.IsValid() && next == current)
}

// drop removes a host service, after any successor of that name has had time to
// register, so that a move to another address leaves no gap.
func (s *Sidecar) drop(h *hosted, added []*hosted) {
	timeout := s.client.Status().Timeout
	for _, successor := range added {
		if checks := successor.config().Health; successor.name == h.name {
			verdict := time.Duration(max(checks.Rise, checks.Fall)) * (checks.Interval + checks.Timeout)
			s.settleWithin(successor, verdict+timeout)
		}
	}
	h.retire()
	s.settleWithin(h, timeout)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hosted = slices.DeleteFunc(slices.Clone(s.hosted), func(other *hosted) bool { return other == h })
	s.leaving[h] = true
	s.running.Go(func() { s.seeOut(h) })
}

// seeOut keeps a dropped service's registrar until the removal is confirmed. A node
// that was left would last as long as the session, with no check behind it.
func (s *Sidecar) seeOut(h *hosted) {
	_, _ = h.settle(h.life) // fails only if the sidecar stops or the service is back
	h.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.leaving, h)
}

func (s *Sidecar) settleWithin(h *hosted, limit time.Duration) {
	ctx, cancel := context.WithTimeout(s.life, limit)
	defer cancel()
	if _, err := h.settle(ctx); err != nil {
		h.log.Warn("ZooKeeper has not confirmed the reload", "cause", err)
	}
}
