package sidecar

import "github.com/zksidecar/zksidecar/internal/host"

// applyServices makes the host services match the present settings and containers.
func (s *Sidecar) applyServices() (wait func()) {
	s.applying.Lock()
	defer s.applying.Unlock()
	cfg := s.ports.settings()
	settings := host.Settings{Services: cfg.Services, MayGrow: cfg.File != "", Admin: cfg.Admin, DrainDelay: cfg.DrainDelay}
	if s.containers != nil {
		settings.Services = s.containers.services(cfg)
		settings.MayGrow, settings.Containers = true, true
	}
	return s.host.Apply(settings)
}

// refreshServices is for a change that no operator waits for.
func (s *Sidecar) refreshServices() {
	_ = s.life.whileInCharge(func() error { // a process that retires needs no change
		s.applyServices()
		return nil
	})
}
