package fleet

import (
	"cmp"
	"maps"
	"net"
	"slices"

	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/registry"
)

// union is a service as a sidecar that reads all of its ensembles sees it. An address counts once,
// the first policy is in force, and an instance that is disabled anywhere is disabled.
func union(parts []Service) Service {
	if len(parts) == 1 && parts[0].ensemble.Name == "" {
		whole := parts[0]
		whole.parts = parts
		return whole
	}
	whole := Service{Name: parts[0].Name, DNSName: parts[0].DNSName, parts: parts}
	rules := map[string]registry.Rule{}
	places := map[string]int{}
	for _, part := range parts {
		if whole.Policy.IsZero() {
			whole.Policy = part.Policy
		}
		if whole.Problem == "" && part.Problem != "" {
			whole.Problem = "ensemble " + part.ensemble.Name + ": " + part.Problem
		}
		whole.Unreadable += part.Unreadable
		whole.partial = whole.partial || part.partial
		whole.nodes = append(whole.nodes, part.nodes...)
		maps.Copy(rules, part.facts.Rules)
		for _, in := range part.Instances {
			if part.ensemble.Further && slices.ContainsFunc(in.serving, isExclusive) {
				in.Status = members.Because(members.CauseOtherEnsemble)
			}
			if _, known := places[in.Address()]; !known {
				places[in.Address()] = len(whole.Instances)
				whole.Instances = append(whole.Instances, in)
			}
			known := &whole.Instances[places[in.Address()]]
			*known = known.with(in, part.ensemble)
		}
	}
	whole.Overrides = registry.DescribeRules(rules)
	slices.SortFunc(whole.Instances, Instance.compare)
	for i := range whole.Instances {
		in := &whole.Instances[i]
		in.Overrides = slices.DeleteFunc(slices.Clone(whole.Overrides), func(o registry.Override) bool { return o.Address != in.Address() })
		if in.State == members.Healthy && slices.ContainsFunc(parts, in.isDisabledByRuleOf) {
			in.Status, in.serving = members.Because(registry.CauseDisabled), nil
		}
		in.weigh(parts)
		whole.Add(in.State)
	}
	return whole
}

func isExclusive(node *registry.Instance) bool { return node.Exclusive }

// with adds what a later ensemble says of the same address.
func (in Instance) with(later Instance, e Ensemble) Instance {
	// The higher state counts, and of two equal ones the earlier.
	rank := func(state members.State) int {
		return cmp.Or(map[members.State]int{members.Gone: 1, members.Healthy: 3, members.Disabled: 4}[state], 2)
	}
	names := in.Ensembles
	if rank(later.State) > rank(in.State) {
		in = later
	}
	if later.State != members.Gone {
		names = e.addName(names)
	}
	in.Ensembles = names
	return in
}

// weigh gives an instance the weight of the first ensemble that has an override for it, as catalog.Merge does.
func (in *Instance) weigh(parts []Service) {
	for _, part := range parts {
		i := slices.IndexFunc(part.Overrides, func(o registry.Override) bool {
			return o.Weight != nil && (o.Address == in.Address() || o.Address == net.JoinHostPort(in.Host, "*"))
		})
		if i < 0 || in.State == members.Gone {
			continue
		}
		// An ensemble that has the instance too has applied its rules, and knows which of them match.
		if n, found := slices.BinarySearchFunc(part.Instances, *in, Instance.compare); found && part.Instances[n].Protocol != "" {
			in.Weight = part.Instances[n].Weight
			if in.State == members.Healthy && part.Instances[n].State == members.Healthy {
				in.serving = part.Instances[n].serving
			}
			return
		}
		in.Weight, in.serving = *part.Overrides[i].Weight, slices.Clone(in.serving)
		for n, node := range in.serving {
			in.serving[n] = new(*node)
			in.serving[n].Weight = in.Weight
		}
		return
	}
}

// isDisabledByRuleOf covers an ensemble that has the override, and not the instance.
func (in Instance) isDisabledByRuleOf(part Service) bool {
	rules := slices.Collect(maps.Values(part.rulesFor(in)))
	return !slices.ContainsFunc(in.serving, func(node *registry.Instance) bool { return !registry.ApplyRules(*node, rules).Disabled })
}

func (in Instance) compare(other Instance) int {
	member := func(in Instance) members.Member {
		return members.Member{Instance: &registry.Instance{Host: in.Host, Port: in.Port}}
	}
	return members.InAddressOrder(member(in), member(other))
}

// rulesFor gives a part's rules for exactly the address of an instance, by the names of their nodes.
func (s Service) rulesFor(in Instance) map[string]registry.Rule {
	rules := map[string]registry.Rule{}
	for node, rule := range s.facts.Rules {
		if rule.Host == in.Host && rule.Port == in.Port {
			rules[node] = rule
		}
	}
	return rules
}
