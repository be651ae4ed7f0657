package members

import (
	"maps"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/registry"
)

// hold keeps the instances that are missing after an outage, while they register again.
type hold struct {
	// instances are as their nodes described them.
	instances []registry.Instance
	until     time.Time
	// lostRules went missing in the same break, and still apply to the held instances.
	// Otherwise a wiped ensemble would enable a disabled one.
	lostRules map[string]registry.Rule
}

// begin holds all that was known before a break. release then drops what is still there.
func (h *hold) begin(nodes []registry.Instance, rules map[string]registry.Rule, until time.Time) {
	h.instances = append(h.instances, nodes...)
	h.until = until
	if h.lostRules == nil {
		h.lostRules = map[string]registry.Rule{}
	}
	maps.Copy(h.lostRules, rules)
}

// add holds one more instance. until counts only if it is the first.
func (h *hold) add(in registry.Instance, until time.Time) {
	if len(h.instances) == 0 {
		h.until = until
	}
	if !slices.ContainsFunc(h.instances, func(held registry.Instance) bool { return AddressOf(&held) == AddressOf(&in) }) {
		h.instances = append(h.instances, in)
	}
}

// release drops the instances that are back, and those that have a mark, since they are not about
// to register.
func (h *hold) release(r Reading) {
	if len(h.instances) == 0 {
		return
	}
	released := map[Address]bool{}
	for _, mark := range r.Marks {
		if !mark.Restored {
			released[mark.Address()] = true
		}
	}
	h.instances = slices.DeleteFunc(h.instances, func(in registry.Instance) bool {
		return in.Disabled || released[AddressOf(&in)] || r.Nodes.has(AddressOf(&in))
	})
	for name := range r.Rules {
		delete(h.lostRules, name)
	}
}

// expire ends the hold if its time is over.
func (h *hold) expire(now time.Time) {
	if len(h.instances) == 0 || !now.Before(h.until) {
		*h = hold{}
	}
}
