package host

import (
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/zksidecar/zksidecar/internal/config"
)

var allNames = []string{"a", "b", "c"}

// modelOrder is a drain or a maintenance, as two sets of names.
type modelOrder struct {
	// out are the present services that it keeps out, and covered the names that it would.
	out, covered map[string]bool
}

func newModelOrder() modelOrder { return modelOrder{map[string]bool{}, map[string]bool{}} }

func (o modelOrder) set(name string, out bool) {
	for present := range o.out {
		if name == "" || name == present {
			o.out[present] = out
		}
	}
	switch {
	case name == "" && out:
		for _, each := range allNames {
			o.covered[each] = true
		}
	case name == "":
		clear(o.covered)
	case out && len(o.covered) > 0:
		o.covered[name] = true
	case !out && o.covered[name]:
		delete(o.covered, name)
		for present := range o.out {
			if o.covered[present] {
				return
			}
		}
		clear(o.covered)
	}
}

type place struct {
	name string
	port uint16
}

// model says in the plainest way which services are out.
type model struct {
	ports              map[string]uint16
	drain, maintenance modelOrder
	// final has the present services whose drain is final, and finalAll says that added ones get such a drain.
	final    map[string]bool
	finalAll bool
	// saved has the flags of single services. One stays when its service is removed.
	saved map[place]bool
}

func (m *model) setDrain(name string, out, final bool) {
	m.drain.set(name, out)
	m.finalAll = len(m.drain.covered) > 0 && (m.finalAll || name == "" && final)
	for present := range m.ports {
		if name == "" || name == present {
			m.final[present] = out && (final || m.final[present])
		}
	}
}

func (m *model) setMaintenance(name string, on bool) {
	m.maintenance.set(name, on)
	for present, port := range m.ports {
		if name == "" || name == present {
			m.saved[place{present, port}] = on
		}
	}
}

// apply is the same for a reload and an upgrade.
func (m *model) apply(ports map[string]uint16) {
	for _, name := range allNames {
		switch from, to := m.ports[name], ports[name]; {
		case to == 0:
			delete(m.drain.out, name)
			delete(m.final, name)
			delete(m.maintenance.out, name)
		case from == 0:
			m.drain.out[name] = m.drain.covered[name]
			m.final[name] = m.drain.covered[name] && m.finalAll
			m.maintenance.out[name] = m.maintenance.covered[name] || m.saved[place{name, to}]
		case from != to:
			m.maintenance.out[name] = m.maintenance.out[name] || m.saved[place{name, to}]
			m.saved[place{name, from}] = false
			m.saved[place{name, to}] = m.maintenance.out[name]
		}
	}
	m.ports = ports
}

func TestOrdersMatchAPlainModel(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		must(t, err)
		h := apply(newHost(t, dir, "prod"))
		m := &model{drain: newModelOrder(), maintenance: newModelOrder(), final: map[string]bool{}, saved: map[place]bool{}}
		settings := func() (services []config.Service) {
			for _, name := range slices.Sorted(maps.Keys(m.ports)) {
				services = append(services, at(name, m.ports[name]))
			}
			return services
		}
		newSettings := func(t *rapid.T) []config.Service {
			m.apply(rapid.MapOf(rapid.SampledFrom(allNames), rapid.Uint16Range(80, 81)).Draw(t, "ports"))
			return settings()
		}
		drawName := func(t *rapid.T) string {
			return rapid.SampledFrom(append([]string{""}, slices.Sorted(maps.Keys(m.ports))...)).Draw(t, "name")
		}
		t.Repeat(map[string]func(*rapid.T){
			"drain": func(t *rapid.T) {
				name := drawName(t)
				final := rapid.Bool().Draw(t, "final")
				if _, err := h.Drain(name, final); err == nil {
					m.setDrain(name, true, final)
				}
			},
			"resume": func(t *rapid.T) {
				name := drawName(t)
				_ = h.Resume(name) // fails only if there is nothing to resume
				m.setDrain(name, false, false)
			},
			"maint": func(t *rapid.T) {
				name := drawName(t)
				on := rapid.Bool().Draw(t, "on")
				must(t, h.SetMaintenance(name, on, ""))
				m.setMaintenance(name, on)
			},
			"restart a service": func(t *rapid.T) {
				name := drawName(t)
				if s := find(h.all(), func(s *service) bool { return s.Name() == name }); s != nil && !s.State().Final {
					s.Resume() // the Host is not told, as when the checks end a drain
					m.setDrain(name, false, false)
				}
			},
			"reload":  func(t *rapid.T) { apply(h, newSettings(t)...) },
			"upgrade": func(t *rapid.T) { h = upgrade(t, h, newSettings(t)...) },
			"failed upgrade": func(*rapid.T) {
				h.Pause()
				apply(h, settings()...)
			},
			"restart the sidecar": func(t *rapid.T) {
				m.apply(nil)
				m.drain = newModelOrder()
				m.finalAll = false
				h = apply(newHost(t, dir, "prod"), newSettings(t)...)
			},
			"maint in another environment": func(t *rapid.T) {
				must(t, apply(newHost(t, dir, "staging"), settings()...).SetMaintenance(drawName(t), rapid.Bool().Draw(t, "on"), ""))
			},
			"": func(t *rapid.T) {
				drained, final, maintained := map[string]bool{}, map[string]bool{}, map[string]bool{}
				for _, s := range h.Services() {
					drained[s.Name] = s.Drained
					final[s.Name] = s.Final
					maintained[s.Name] = s.Maintenance != nil
				}
				if diff := cmp.Diff([]any{m.drain.out, m.final, m.maintenance.out}, []any{drained, final, maintained}); diff != "" {
					t.Fatalf("drained, final and in maintenance (-want +got):\n%s", diff)
				}
			},
		})
	})
}
