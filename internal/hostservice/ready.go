package hostservice

import "github.com/zksidecar/zksidecar/registry/registrar"

// Ready reports whether the service has been registered or a standby at any time. No later
// outage, failure or order changes that.
func (s *Service) Ready() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.noteReady()
}

// noteReady must come before each change that could take the service out. An outage is no such
// change, because the registrar keeps its last status. The caller holds mu.
func (s *Service) noteReady() bool {
	if !s.ready && s.registrar != nil {
		s.ready = isInPlace(s.registrar.Status())
	}
	return s.ready
}

// isInPlace holds for a disabled instance, which has its nodes. It does not hold for a fenced
// one: a rollout that went on would stop the only instance that has all the data.
func isInPlace(registration registrar.Status) bool {
	if !registration.Confirmed && registration.Problem != nil {
		return false // ZooKeeper may have taken only one of two nodes
	}
	return len(registration.Nodes) > 0 || registration.Role != "" && registration.Role != registrar.RoleFenced
}
