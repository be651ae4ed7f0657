package host

import (
	"slices"

	"github.com/zksidecar/zksidecar/internal/state"
)

// Orders is the state of the orders that operators have given for all services. It decides how
// a service that is added later begins. It does no I/O: each method returns the next state.
//
// A drain and a maintenance follow the same rules, and neither affects the other:
//
//   - An order for all covers every name, until it is ended for all.
//   - Ending it for one service makes that name an exception. Giving it for that service again
//     removes the exception.
//   - It is also over when a new exception leaves none of the present services covered.
//
// In each method, an empty name means all services.
type Orders struct {
	DrainedAll bool `json:"drained_all"`
	// Final says that DrainedAll was given with --final, at least once.
	Final bool `json:"final,omitempty"`
	// Resumed names the exceptions to DrainedAll.
	Resumed []string `json:"resumed,omitempty"`
	// Maintenance is nil if there is none for all. A change replaces the pointer.
	Maintenance *state.Maintenance `json:"maintenance"`
}

func (o Orders) drains(name string) bool { return o.DrainedAll && !slices.Contains(o.Resumed, name) }

func (o Orders) maintains(name string) bool {
	return o.Maintenance != nil && !slices.Contains(o.Maintenance.Except, name)
}

func (o Orders) afterDrain(name string, final bool) Orders {
	if name == "" {
		return Orders{DrainedAll: true, Final: o.Final || final, Maintenance: o.Maintenance}
	}
	o.Resumed = without(o.Resumed, name)
	return o
}

// afterResume is also for a service whose restart has ended its drain.
func (o Orders) afterResume(name string, present []string) Orders {
	if name != "" && !o.drains(name) {
		return o
	}
	o.Resumed = append(slices.Clip(o.Resumed), name)
	if name == "" || !slices.ContainsFunc(present, o.drains) {
		return Orders{Maintenance: o.Maintenance}
	}
	return o
}

func (o Orders) afterMaintenanceOn(name string, order *state.Maintenance) Orders {
	switch {
	case name == "":
		o.Maintenance = order
	case o.Maintenance != nil && !o.maintains(name):
		o.Maintenance = withExceptions(*o.Maintenance, without(o.Maintenance.Except, name))
	}
	return o
}

func (o Orders) afterMaintenanceOff(name string, present []string) Orders {
	switch {
	case name == "":
		o.Maintenance = nil
	case o.maintains(name):
		o.Maintenance = withExceptions(*o.Maintenance, append(slices.Clip(o.Maintenance.Except), name))
		if !slices.ContainsFunc(present, o.maintains) {
			o.Maintenance = nil
		}
	}
	return o
}

func withExceptions(order state.Maintenance, names []string) *state.Maintenance {
	order.Except = names
	return &order
}

// without returns a copy of list that lacks item.
func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(other T) bool { return other == item })
}
