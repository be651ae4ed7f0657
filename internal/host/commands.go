package host

import (
	"net/http"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/state"
)

// Drain takes out the services of a name, or all for an empty name. The drain holds even if it
// cannot be confirmed. A restart of a service does not end a final one.
func (h *Host) Drain(name string, final bool) (Draining, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	picked, err := h.named(name)
	if err != nil && (name != "" || !h.settings.Containers) {
		return Draining{}, err
	}
	h.noteRestarts()
	h.orders = h.orders.afterDrain(name, final)
	if final && name != "" && slices.ContainsFunc(picked, func(s *service) bool { return s.Config().Container != "" }) {
		h.finalDrains = append(without(h.finalDrains, name), name)
	}
	for _, s := range picked {
		s.log.Info("draining", "final", final)
		s.Drain(final)
	}
	return Draining{h, picked}, nil
}

// Resume ends a drain.
func (h *Host) Resume(name string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	picked, err := h.named(name)
	finalDrains := slices.DeleteFunc(slices.Clone(h.finalDrains), func(other string) bool { return name == "" || other == name })
	// A drain of all, or a final one of containers, can outlast the last service.
	if err != nil && (name != "" || !h.orders.DrainedAll) && len(finalDrains) == len(h.finalDrains) {
		return err
	}
	h.finalDrains = finalDrains
	h.orders = h.orders.afterResume(name, h.names())
	for _, s := range picked {
		s.log.Info("resuming")
		s.Resume()
	}
	return nil
}

// SetMaintenance starts or ends maintenance. It changes only what it has saved.
func (h *Host) SetMaintenance(name string, on bool, reason string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	picked, err := h.named(name)
	if err != nil && (name != "" || !h.settings.MayGrow && h.orders.Maintenance == nil) {
		return err
	}
	var order *state.Maintenance
	next := h.orders.afterMaintenanceOff(name, h.names())
	if on {
		order = &state.Maintenance{Reason: reason, Since: time.Now()}
		next = h.orders.afterMaintenanceOn(name, order)
	}
	if next.Maintenance != h.orders.Maintenance {
		if err := h.flag.Save(next.Maintenance); err != nil {
			return api.Errorf(http.StatusInternalServerError, "nothing is changed, because the maintenance flag cannot be saved (%v); check --state-dir", err)
		}
	}
	h.orders = next
	for _, s := range picked {
		saved := order
		if name == "" && s.Config().Container != "" {
			// The host's flag covers it. Its own would outlast a `maint off` while it is stopped.
			saved = nil
		}
		if err := s.flag.Save(saved); err != nil {
			return api.Errorf(http.StatusInternalServerError, "%s is unchanged, because its maintenance flag cannot be saved (%v); check --state-dir", s.Name(), err)
		}
		s.SetMaintenance(order)
		s.log.Info("maintenance changed", "on", on, "reason", reason)
	}
	return nil
}

// Heartbeat renews the ttl checks.
func (h *Host) Heartbeat(name string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	picked, err := h.named(name)
	expected := false
	for _, s := range picked {
		expected = s.Heartbeat() || expected
	}
	if err == nil && !expected {
		return api.Errorf(http.StatusConflict, "no check waits for a heartbeat; give --check ttl:10s")
	}
	return err
}

// named returns the services of a name, or all of them. The caller holds mu.
func (h *Host) named(name string) ([]*service, error) {
	picked := slices.DeleteFunc(slices.Clone(h.services), func(s *service) bool { return name != "" && s.Name() != name })
	switch {
	case len(picked) > 0:
		return picked, nil
	case name != "":
		return nil, api.Errorf(http.StatusNotFound, "this sidecar registers no service named %q", name)
	default:
		return nil, api.Errorf(http.StatusNotFound, "this sidecar registers no service; it was started without --service")
	}
}

// names lists the name of each service. The caller holds mu.
func (h *Host) names() (names []string) {
	for _, s := range h.services {
		names = append(names, s.Name())
	}
	return names
}

// noteRestarts tells the orders of each drain that a service has ended by restarting. It must
// come before a drain and before a change of the services, which would hide that. The caller holds mu.
func (h *Host) noteRestarts() {
	var present, drained []string
	for _, s := range h.origins() {
		present = append(present, s.Name)
		if s.Drained {
			drained = append(drained, s.Name)
		}
	}
	for _, name := range present {
		if !slices.Contains(drained, name) {
			h.orders = h.orders.afterResume(name, present)
		}
	}
}

// applyOrders gives a new service the orders that cover it. The caller holds mu.
func (h *Host) applyOrders(s *service) {
	if h.orders.drains(s.Name()) {
		s.Drain(h.orders.Final)
	}
	if s.Config().Container != "" && slices.Contains(h.finalDrains, s.Name()) {
		s.Drain(true)
	}
	if h.orders.maintains(s.Name()) && s.State().Maintenance == nil {
		s.SetMaintenance(withExceptions(*h.orders.Maintenance, nil))
		s.log.Warn("in maintenance with the whole host; `zksidecar maint off` ends it", "reason", h.orders.Maintenance.Reason)
	}
}
