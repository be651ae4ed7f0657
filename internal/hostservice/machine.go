package hostservice

import (
	"time"

	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/state"
	"github.com/zksidecar/zksidecar/registry"
)

// machine decides whether a service belongs in the registry, from the result of
// its checks and the operator's commands. It does no I/O.
type machine struct {
	health       healthcheck.Health
	healthySince time.Time // zero until the checks first pass
	// failed says that the checks failed while the service was to be listed, and that
	// neither they nor an operator have changed anything since.
	failed  bool
	drained bool
	// final says that a restart of the service does not end its drain.
	final       bool
	maintenance *state.Maintenance
	stopping    bool
	// addressLost says that this host no longer has the address that the sidecar chose.
	addressLost bool
}

// action is what the registrar should do.
type action int

const (
	// leaveAsIs keeps the node of an earlier process, so a restart leaves no gap.
	leaveAsIs action = iota
	register
	deregister
)

func (m *machine) action() action {
	switch {
	case m.stopping, m.addressLost, m.drained, m.maintenance != nil, m.health == healthcheck.Failing:
		return deregister
	case m.health == healthcheck.Passing:
		return register
	default:
		return leaveAsIs
	}
}

// cause says why the action is deregister.
func (m *machine) cause() registry.Cause {
	switch {
	case m.stopping:
		return registry.CauseStop
	case m.maintenance != nil:
		return registry.CauseMaintenance
	case m.drained:
		return registry.CauseDrain
	case m.failed && !m.addressLost:
		return registry.CauseFailed
	default:
		return registry.CauseStarting
	}
}

// observe takes a result of the checks. A service that was healthy, failed and is
// healthy again has been restarted, which ends its drain unless that is final.
func (m *machine) observe(health healthcheck.Health, now time.Time) (endedDrain bool) {
	if health == healthcheck.Passing && m.health != health {
		endedDrain = m.drained && !m.final && m.health == healthcheck.Failing && !m.healthySince.IsZero()
		m.drained = m.drained && !endedDrain
		m.healthySince = now
	}
	if health != m.health {
		m.failed = health == healthcheck.Failing && m.action() == register
	}
	m.health = health
	return endedDrain
}

// drain never makes a final drain an ordinary one.
func (m *machine) drain(final bool) {
	m.drained = true
	m.final = m.final || final
}

// resume ends a drain, and reports whether there was one.
func (m *machine) resume() (changed bool) {
	changed, m.drained = m.drained, false
	m.final = false
	return changed
}

// setMaintenance starts maintenance, or ends it for nil.
func (m *machine) setMaintenance(maintenance *state.Maintenance) (ended bool) {
	ended, m.maintenance = maintenance == nil && m.maintenance != nil, maintenance
	return ended
}
