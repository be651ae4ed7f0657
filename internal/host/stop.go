package host

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/internal/hostservice"
)

// Stop deregisters the services permanently, until ctx ends. It then waits for the drain delay,
// until delaying ends. Without ZooKeeper it tries for the drain delay, which is then spent.
//
// If containers go on running without the sidecar, their nodes stay for the next one to take over.
func (h *Host) Stop(ctx, delaying context.Context, containersGoOn bool) {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for _, s := range h.beginStop(containersGoOn) {
		if !slices.ContainsFunc(s.Ensembles(), func(e *hostservice.Ensemble) bool { return e.Client.Status().Sessions > 0 }) {
			continue
		}
		stopping.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, max(h.drainDelay(s), time.Second))
			defer cancel()
			registration, err := h.awaitRemoved(ctx, s)
			if err != nil {
				s.log.Warn("could not deregister; the node goes with the session", "cause", err)
				return
			}
			h.awaitDrainDelay(delaying, s, registration.Removed)
		})
	}
}

// beginStop returns the services that it has told to leave.
func (h *Host) beginStop(containersGoOn bool) (stopped []*service) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopping = true
	h.containersGoOn = containersGoOn
	for _, s := range h.services {
		if !h.outlastsStop(s) {
			s.Stop()
			stopped = append(stopped, s)
		}
	}
	return stopped
}

// outlastsStop holds for a container that nobody has taken out. The caller holds mu.
func (h *Host) outlastsStop(s *service) bool {
	now := s.State()
	return h.containersGoOn && now.Container != "" && !s.dropped && !now.Drained && now.Maintenance == nil
}

// LeaveContainers comes after Stop, just before the lifetime ends. It reports whether any
// container has nodes, for which the session must not be closed.
func (h *Host) LeaveContainers() (hasNodes bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.services {
		if now := s.State(); h.outlastsStop(s) {
			for _, e := range s.Ensembles() {
				e.Occupants.Keep(now.Addr)
				hasNodes = hasNodes || len(now.Nodes)+len(now.FurtherNodes[e.Registry]) > 0
			}
		}
	}
	return hasNodes
}
