package host

import (
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/internal/state"
)

// Each case runs for a drain and for a maintenance, on a host with the services a and b.
func TestWhichNamesAnOrderForAllCovers(t *testing.T) {
	present := []string{"a", "b"}
	for commands, want := range map[string]string{
		"out":                        "a b new",
		"out:a out:b":                "",
		"out out:a":                  "a b new",
		"out in":                     "",
		"out in:a":                   "b new",
		"out in:a in:a":              "b new",
		"out in:a out":               "a b new",
		"out in:a out:a":             "a b new",
		"out in:a out:a in:b":        "a new",
		"out in:a in:b":              "",
		"out in:a in:b out:a out:b":  "",
		"in:a out":                   "a b new",
		"out in:a in out:a out in:b": "a new",
	} {
		var drain, maintenance Orders
		for command := range strings.FieldsSeq(commands) {
			if verb, name, _ := strings.Cut(command, ":"); verb == "out" {
				drain = drain.afterDrain(name, false)
				maintenance = maintenance.afterMaintenanceOn(name, &state.Maintenance{})
			} else {
				drain = drain.afterResume(name, present)
				maintenance = maintenance.afterMaintenanceOff(name, present)
			}
		}
		for _, name := range []string{"a", "b", "new"} {
			covered := slices.Contains(strings.Fields(want), name)
			if drain.drains(name) != covered || maintenance.maintains(name) != covered || drain.maintains(name) || maintenance.drains(name) {
				t.Errorf("after %q, %s is covered: want %t, got %+v and %+v", commands, name, covered, drain, maintenance.Maintenance)
			}
		}
	}
}
