package hostservice

import "github.com/zksidecar/zksidecar/internal/state"

// Drain takes the service out of the registry until Resume. Unless the drain is final, a restart
// of the service also ends it.
func (s *Service) Drain(final bool) { s.update(func() { s.state.drain(final) }) }

// Resume ends a drain. The service is listed again when its checks have passed anew.
func (s *Service) Resume() {
	s.update(func() {
		if s.state.resume() {
			s.resetHealth()
		}
	})
}

// Stop takes the service out of the registry permanently.
func (s *Service) Stop() { s.update(func() { s.state.stopping = true }) }

// SetMaintenance starts maintenance, or ends it for nil.
func (s *Service) SetMaintenance(maintenance *state.Maintenance) {
	s.update(func() {
		if s.state.setMaintenance(maintenance) {
			s.resetHealth()
		}
		if s.registrar != nil && maintenance != nil {
			s.registrar.DetailChanged()
			for _, f := range s.further {
				f.registrar.DetailChanged()
			}
		}
	})
}
