package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// policy shows the policy in force, and the parts of it that have no effect.
func (e *diagnosis) policy(f api.Followed) {
	switch text := fmt.Sprintf("For %s, %s. The last one that could be read, if any, stays in force.", f.Name, f.PolicyProblem); {
	case strings.Contains(f.PolicyProblem, session.ErrNoAuth.Error()):
		e.add(Problem, "policy", text, aclFix)
	case f.PolicyProblem != "":
		e.add(Problem, "policy", text, "Upgrade this sidecar if a newer release wrote the policy. Otherwise correct it with `zksidecar policy set`.")
	}
	if f.Policy == nil {
		return
	}
	e.add(Note, "policy", fmt.Sprintf("%s has a policy: %s.", f.Name, f.Policy), fmt.Sprintf("If a key is no longer meant, run `zksidecar policy unset %s KEY`.", f.Name))
	if len(f.Policy.Ignored) > 0 {
		e.add(Note, "policy", fmt.Sprintf("This release does not obey the keys %q of %s.", slices.Sorted(maps.Keys(f.Policy.Ignored)), f.Name), "Upgrade this sidecar.")
	}
	var parsed registry.Policy
	_ = parsed.Set("split", f.Policy.Keys["split"]) // without one there is nothing to look at
	for _, share := range parsed.Split {
		if share.Percent > 0 && !slices.ContainsFunc(f.Instances, func(in api.Instance) bool {
			return catalog.Selects(share.Selector, registry.Instance{Protocol: in.Protocol, Tags: in.Tags, Zone: in.Zone, Group: in.Group, Version: in.Version})
		}) {
			e.add(Note, "policy", fmt.Sprintf("No instance of %s has the selector %s, so the others get its %g%%.", f.Name, share.Selector, share.Percent),
				fmt.Sprintf("`zksidecar instances %s` shows the labels that there are.", f.Name))
		}
	}
}

// zones finds a service that has zones, of which none is this sidecar's.
func (e *diagnosis) zones(f api.Followed) {
	zones := map[string]bool{}
	for _, in := range f.Instances {
		if in.Zone != "" {
			zones[strings.ToLower(in.Zone)] = true
		}
	}
	if e.status != nil && e.status.Zone != "" && len(zones) > 0 && !zones[strings.ToLower(e.status.Zone)] {
		e.add(Note, "zone", fmt.Sprintf("%s has no instance in this sidecar's zone, %s, so its traffic goes to %s.", f.Name, e.status.Zone, some(slices.Sorted(maps.Keys(zones)))),
			"If it should have one, compare the spelling of --zone on both sides.")
	}
}
