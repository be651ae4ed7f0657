package hostservice

import (
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/state"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/registrar"
	"github.com/zksidecar/zksidecar/session"
)

// after gives the state that a list of events leads to. They are a second apart.
func after(events string) *machine {
	m := &machine{health: healthcheck.Unknown}
	for i, event := range strings.Fields(events) {
		now := time.Unix(int64(i+1), 0)
		map[string]func(){
			"pass":      func() { m.observe(healthcheck.Passing, now) },
			"fail":      func() { m.observe(healthcheck.Failing, now) },
			"drain":     func() { m.drain(false) },
			"final":     func() { m.drain(true) },
			"resume":    func() { m.resume() },
			"maint-on":  func() { m.setMaintenance(&state.Maintenance{}) },
			"maint-off": func() { m.setMaintenance(nil) },
			"stop":      func() { m.stopping = true },
		}[event]()
	}
	return m
}

func TestEventsLeadToAnActionAndAPhase(t *testing.T) {
	for _, tc := range []struct {
		events string
		action action
		phase  api.Phase
	}{
		{"", leaveAsIs, api.Starting},
		{"pass", register, api.Registered},
		{"fail", deregister, api.Unhealthy},
		{"pass fail", deregister, api.Unhealthy},
		{"pass fail pass", register, api.Registered},
		{"drain", deregister, api.Drained},
		{"pass drain pass", deregister, api.Drained},
		{"pass drain resume", register, api.Registered},
		{"pass drain fail pass", register, api.Registered}, // a restart ends the drain
		{"drain fail pass", deregister, api.Drained},       // the first start does not
		{"pass final fail pass", deregister, api.Drained},
		{"pass final drain fail pass", deregister, api.Drained},
		{"pass final resume drain fail pass", register, api.Registered},
		{"pass maint-on fail pass", deregister, api.InMaintenance},
		{"pass maint-on drain maint-off", deregister, api.Drained},
		{"pass stop resume maint-off pass", deregister, api.Stopping},
	} {
		m := after(tc.events)
		cause, _ := m.condition(api.HostService{Nodes: []string{"node"}}, registrar.Status{}, api.Session{State: session.Connected})
		phase := api.PhaseOf(cause, m.health)
		if m.action() != tc.action || phase != tc.phase {
			t.Errorf("after %q: action %d and phase %s, want %d and %s", tc.events, m.action(), phase, tc.action, tc.phase)
		}
	}
}

func TestWarmUpStartsWhenTheServiceTurnsHealthy(t *testing.T) {
	for events, want := range map[string]int64{"fail pass pass": 2, "pass fail pass pass": 3} {
		if got := after(events).healthySince.Unix(); got != want {
			t.Errorf("after %q: healthy since event %d, want %d", events, got, want)
		}
	}
}

func TestOnlyAListedServiceFallsOut(t *testing.T) {
	for events, want := range map[string]registry.Cause{
		"fail":                         registry.CauseStarting,
		"pass fail":                    registry.CauseFailed,
		"pass fail fail":               registry.CauseFailed,
		"pass fail drain":              registry.CauseDrain,
		"pass fail maint-on":           registry.CauseMaintenance,
		"pass fail stop":               registry.CauseStop,
		"pass drain fail resume":       registry.CauseStarting,
		"pass maint-on fail maint-off": registry.CauseStarting,
	} {
		if got := after(events).cause(); got != want {
			t.Errorf("after %q: the cause is %s, want %s", events, got, want)
		}
	}
}
