package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
)

// ErrWouldEmpty comes with the services that a change without Force would empty.
var ErrWouldEmpty = errors.New("no instance would be left to take traffic")

// plan is what a command does to one service in one ensemble.
type plan struct {
	// The rules are held by the names of their nodes. keep has those that are worth telling of.
	add, remove, keep map[string]registry.Rule
	// policy is nil if the policy stays.
	policy *registry.Policy
	// own is the service as the ensemble had it before.
	own Service
}

func newPlan() plan {
	return plan{add: map[string]registry.Rule{}, remove: map[string]registry.Rule{}, keep: map[string]registry.Rule{}}
}

// want adds rules, if their nodes read back the same.
func (p plan) want(service string, rules []registry.Rule) error {
	for _, rule := range rules {
		node := format.OverrideNode(service, rule)
		if parsed, err := format.ParseOverride(node); err != nil || !reflect.DeepEqual(parsed, rule) {
			return fmt.Errorf("the name, group or version of %s at %s cannot be written in an override:// rule", service, Instance{Host: rule.Host, Port: rule.Port}.Address())
		}
		p.add[node] = rule
	}
	return nil
}

// without gives those of the rules that are not among the others.
func without(rules, others map[string]registry.Rule) map[string]registry.Rule {
	rest := maps.Clone(rules)
	for node := range others {
		delete(rest, node)
	}
	return rest
}

// changes says in words what the plan writes.
func (p plan) changes() (changes []string) {
	if p.policy != nil {
		changes = p.own.Policy.ChangesTo(*p.policy)
	}
	for _, o := range registry.DescribeRules(without(p.remove, p.add)) {
		changes = append(changes, fmt.Sprintf("remove %s %s", o.Address, o))
	}
	for _, o := range registry.DescribeRules(without(p.add, p.remove)) {
		changes = append(changes, fmt.Sprintf("add %s %s", o.Address, o))
	}
	return changes
}

// appliedTo gives an ensemble's part of a service as it would be after the plan.
func (p plan) appliedTo(own Service) Service {
	facts, policy := own.facts, *cmp.Or(p.policy, &own.Policy)
	facts.TLSPolicy = policy.TLS
	facts.Rules = map[string]registry.Rule{}
	maps.Copy(facts.Rules, without(own.facts.Rules, p.remove))
	maps.Copy(facts.Rules, p.add)
	after := newService(facts)
	after.ensemble, after.Policy = own.ensemble, policy
	return after
}

// emptied names what a change would leave without traffic: the service, or one of the groups and
// versions that Dubbo's consumers ask for. It is empty if there is none.
func emptied(before, after Service) string {
	standsBy := func(in Instance) bool { return in.Cause == registry.CauseStandby && !in.hasDisablingOverride() }
	wasDisabled := map[string]bool{}
	for _, in := range before.Instances {
		wasDisabled[in.Address()] = in.hasDisablingOverride()
	}
	switch {
	case !slices.ContainsFunc(after.Instances, func(in Instance) bool { return in.hasDisablingOverride() && !wasDisabled[in.Address()] }):
	case slices.ContainsFunc(after.Instances, standsBy):
		return ""
	case before.Healthy == 0 && slices.ContainsFunc(before.Instances, standsBy):
		return before.Name // the primary has just left, and the change takes out all that could follow it
	}
	had, has := before.pools(), after.pools()
	for _, pool := range slices.Sorted(maps.Keys(had)) {
		if has[pool] < had[pool] {
			return pool
		}
	}
	return ""
}

// pools gives 2 for each pool that has an instance with weight, and 1 if all have weight 0. Such an
// instance is no replacement for one that has weight.
func (s Service) pools() map[string]int {
	pools := map[string]int{}
	for _, in := range s.Instances {
		for _, node := range in.serving {
			pool := s.Name
			if (node.Protocol == registry.Dubbo || node.Protocol == registry.Triple) && node.Group+node.Version != "" {
				pool += fmt.Sprintf(" (group %s, version %s)", cmp.Or(node.Group, "none"), cmp.Or(node.Version, "none"))
			}
			if node.DubboTag == "" && !s.inRuleLane[in.Address()] {
				pools[pool] = max(pools[pool], 1+min(node.Weight, 1))
			}
		}
	}
	return pools
}
