package sidecar

import (
	"cmp"
	"net/http"

	"github.com/zksidecar/zksidecar/internal/api"
)

// Ready implements admin.Sidecar.
func (s *Sidecar) Ready() error {
	zk := s.sessionStatus()
	var why string
	switch {
	case s.hasReadRegistry():
		why = s.host.NotReady(zk)
	case zk.Sessions == 0:
		why = zk.Outage()
	default:
		why = cmp.Or(s.ensembles.home().tracker.Problem(), "the registry has yet to be read")
	}
	if why == "" && s.containers != nil {
		why = s.containers.notReady(func() []api.HostService { return s.host.Status(zk) })
	}
	if why == "" {
		return nil
	}
	return api.Errorf(http.StatusServiceUnavailable, "not ready: %s", why)
}

// hasReadRegistry also counts the processes before this one. Saved peers do not count.
func (s *Sidecar) hasReadRegistry() bool {
	return s.predecessors.hadRead.Load() || s.client.Status().Sessions > 0 && s.ensembles.home().catalog.HasNames()
}
