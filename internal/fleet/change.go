package fleet

import (
	"context"
	"maps"
	"slices"

	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/registry"
)

// Action is what a Change does to each instance.
type Action int

// The actions. Enable undoes Disable, and ResetWeight undoes SetWeight.
const (
	Disable Action = iota + 1
	Enable
	SetWeight
	ResetWeight
)

// Change is an operator's command.
type Change struct {
	Action Action
	Weight int // for SetWeight
	Note   registry.Note
	// Force allows a change that leaves a service without an instance that gets traffic.
	Force bool
}

// Result is what a Change did to one instance.
type Result struct {
	Service string `json:"service"`
	Address string `json:"address"`
	// Was is the instance's state before the change.
	Was     members.State       `json:"was"`
	Added   []registry.Override `json:"added,omitempty"`
	Removed []registry.Override `json:"removed,omitempty"`
	// Kept are the instance's other overrides, which stay in force.
	Kept []registry.Override `json:"kept,omitempty"`
}

func (c Change) adds() bool { return c.Action == Disable || c.Action == SetWeight }

// plan works out the change in one ensemble, which has own of the service. Rules that other tools
// wrote are never touched, since they may set more than we read.
func (c Change) plan(service, own Service, instances []Instance) (plan, error) {
	p := newPlan()
	for _, in := range instances {
		earlier := own.rulesFor(in)
		if err := p.want(service.Name, c.newRules(service, in, earlier)); err != nil {
			return plan{}, err
		}
		for node, rule := range earlier {
			if c.replaces(rule) {
				p.remove[node] = rule
			} else {
				p.keep[node] = rule
			}
		}
	}
	return p, nil
}

// replaces reports whether the change removes a rule for the instance.
func (c Change) replaces(rule registry.Rule) bool {
	switch {
	case rule.Note.IsZero():
		return false
	case c.Action == Disable:
		// Another person's reason stays beside ours.
		return rule.Disabled != nil && rule.Note.By == c.Note.By && rule.Note.WholeHost == c.Note.WholeHost
	case c.Action == Enable && c.Note.WholeHost:
		// The end of work on a host must not bring back an instance that is out for its own reason.
		return rule.Disabled != nil && rule.Note.WholeHost
	case c.Action == Enable:
		return rule.Disabled != nil
	default:
		return rule.Weight != nil
	}
}

// newRules gives one rule for every group and version, which sidecars obey whatever the
// instance comes back as. Java obeys only a rule that names its group and version, so
// there is a copy for each that a Java provider has, or had at an earlier change.
func (c Change) newRules(service Service, in Instance, earlier map[string]registry.Rule) (rules []registry.Rule) {
	if !c.adds() {
		return nil
	}
	add := func(group, version string) {
		rule := registry.Rule{Host: in.Host, Port: in.Port, Group: group, Version: version, Note: c.Note}
		if c.Action == Disable {
			rule.Disabled = new(true)
		} else {
			rule.Weight = new(c.Weight)
		}
		rules = append(rules, rule)
	}
	add("*", "*")
	for _, node := range service.nodes {
		if node.HostPort() == in.Address() && node.Application != "" && !node.Sequenced {
			add(node.Group, node.Version)
		}
	}
	for _, rule := range earlier {
		if !rule.Note.IsZero() {
			add(rule.Group, rule.Version)
		}
	}
	return rules
}

// Apply makes a change to the matched instances, with one transaction for each service and ensemble.
// If it would empty any of them it writes nothing. An error comes with the results so far.
func (r Reader) Apply(ctx context.Context, matches []Match, change Change, by Author) (results []Result, err error) {
	if !r.keepsOverrides() {
		return nil, errNoOverrides
	}
	updates := make([]update, len(matches))
	for i, m := range matches {
		updates[i] = update{m.Service, change.Force, func(service, own Service) (plan, error) { return change.plan(service, own, m.Instances) }}
	}
	if _, err := preview(ctx, updates); err != nil {
		return nil, err
	}
	done, err := r.carryOut(ctx, updates, by)
	for i, plans := range done {
		all := newPlan()
		for _, p := range plans {
			maps.Copy(all.add, p.add)
			maps.Copy(all.remove, p.remove)
			maps.Copy(all.keep, p.keep)
		}
		for _, in := range matches[i].Instances {
			if len(plans) > 0 {
				results = append(results, all.result(in))
			}
		}
	}
	return results, err
}

func (p plan) result(in Instance) Result {
	describe := func(rules map[string]registry.Rule) []registry.Override {
		return slices.DeleteFunc(registry.DescribeRules(rules), func(o registry.Override) bool { return o.Address != in.Address() })
	}
	return Result{Service: in.Service, Address: in.Address(), Was: in.State, Added: describe(p.add), Removed: describe(p.remove), Kept: describe(p.keep)}
}
