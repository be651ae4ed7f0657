package sidecar

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/internal/admin"
	"github.com/zksidecar/zksidecar/internal/state"
)

// pick returns the host services of a name, or all of them.
func (s *Sidecar) pick(name string) ([]*hosted, error) {
	picked := slices.DeleteFunc(s.services(), func(h *hosted) bool { return name != "" && h.name != name })
	switch {
	case len(picked) > 0:
		return picked, nil
	case name != "":
		return nil, admin.Errorf(http.StatusNotFound, "this sidecar registers no service named %q", name)
	default:
		return nil, admin.Errorf(http.StatusNotFound, "this sidecar registers no service; it was started without --service")
	}
}

func (s *Sidecar) services() []*hosted {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.hosted)
}

// Drain implements admin.Sidecar. The drain holds even if it cannot be confirmed.
func (s *Sidecar) Drain(ctx context.Context, name string) error {
	picked, err := s.pick(name)
	if err != nil {
		return err
	}
	for _, h := range picked {
		h.log.Info("draining")
		h.drain()
	}
	confirming, cancel := context.WithTimeout(ctx, s.client.Status().Timeout)
	defer cancel()
	var removed time.Time
	for _, h := range picked {
		standing, err := h.settle(confirming)
		if err := cmp.Or(err, standing.Problem); err != nil {
			return admin.Errorf(http.StatusServiceUnavailable, "%s may still get traffic, because its removal is not confirmed: %v", h.name, err)
		}
		if standing.Removed.After(removed) {
			removed = standing.Removed
		}
	}
	s.awaitDrainDelay(ctx, removed)
	if ctx.Err() != nil {
		return admin.Errorf(http.StatusServiceUnavailable, "the sidecar stopped before the drain delay had passed")
	}
	for _, h := range picked {
		if !h.isDrained() {
			return admin.Errorf(http.StatusConflict, "%s may get traffic again, because its drain has already been ended", h.name)
		}
	}
	return nil
}

// Resume implements admin.Sidecar.
func (s *Sidecar) Resume(name string) error {
	picked, err := s.pick(name)
	for _, h := range picked {
		h.log.Info("resuming")
		h.resume()
	}
	return err
}

// Heartbeat implements admin.Sidecar.
func (s *Sidecar) Heartbeat(name string) error {
	picked, err := s.pick(name)
	expected := false
	for _, h := range picked {
		expected = h.heartbeat() || expected
	}
	if err == nil && !expected {
		return admin.Errorf(http.StatusConflict, "no check waits for a heartbeat; give --check ttl:10s")
	}
	return err
}

// SetMaintenance implements admin.Sidecar.
func (s *Sidecar) SetMaintenance(name string, on bool, reason string) error {
	picked, err := s.pick(name)
	var order *state.Maintenance
	if on {
		order = &state.Maintenance{Reason: reason, Since: time.Now()}
	}
	for _, h := range picked {
		if err := h.setMaintenance(order); err != nil {
			return admin.Errorf(http.StatusInternalServerError, "%s is unchanged, because its maintenance flag cannot be saved (%v); check --state-dir", h.name, err)
		}
		h.log.Info("maintenance changed", "on", on, "reason", reason)
	}
	return err
}
