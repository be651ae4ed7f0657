package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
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

// ErrWouldEmpty comes with the services that a change without Force would empty.
var ErrWouldEmpty = errors.New("no instance would be left to take traffic")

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

// plan is the nodes to create and delete for one instance, by name.
type plan struct {
	add, remove, keep map[string]registry.Rule
}

func (c Change) adds() bool { return c.Action == Disable || c.Action == SetWeight }

// plan works out the change for one instance of a service. Rules that other tools wrote are
// never touched, since they may set more than we read.
func (c Change) plan(service Service, in Instance) (plan, error) {
	p := plan{map[string]registry.Rule{}, map[string]registry.Rule{}, map[string]registry.Rule{}}
	for node, rule := range service.rules {
		if rule.Host == in.Host && rule.Port == in.Port {
			p.keep[node] = rule
		}
	}
	for _, rule := range c.newRules(service, in, p.keep) {
		node := format.OverrideNode(service.Name, rule)
		if parsed, err := format.ParseOverride(node); err != nil || !reflect.DeepEqual(parsed, rule) {
			return plan{}, fmt.Errorf("the name, group or version of %s at %s cannot be written in an override:// rule", service.Name, in.Address())
		}
		p.add[node] = rule
	}
	for node, rule := range p.keep {
		if c.replaces(rule) {
			p.remove[node] = rule
			delete(p.keep, node)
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

func (p plan) result(in Instance) Result {
	return Result{
		Service: in.Service, Address: in.Address(), Was: in.State,
		Added: registry.DescribeRules(p.add), Removed: registry.DescribeRules(p.remove), Kept: registry.DescribeRules(p.keep),
	}
}

// emptied names what the change would leave without traffic: the service, or one of the
// groups and versions that Dubbo's consumers ask for. It is empty if there is none.
func (c Change) emptied(service Service, changed []Instance) string {
	if c.Force || !c.adds() || (c.Action == SetWeight && c.Weight > 0) {
		return ""
	}
	isChanged := func(address string) bool {
		return slices.ContainsFunc(changed, func(in Instance) bool { return in.Address() == address })
	}
	standsBy := func(in Instance) bool { return in.Cause == registry.CauseStandby && !in.hasDisablingOverride() }
	takesOver := func(in Instance) bool { return standsBy(in) && !isChanged(in.Address()) }
	switch {
	case c.Action != Disable:
	case slices.ContainsFunc(service.Instances, takesOver):
		return ""
	case service.Healthy == 0 && slices.ContainsFunc(service.Instances, standsBy):
		return service.Name // the primary has just left, and the change takes out all that could follow it
	}
	// An instance of weight 0 is no replacement for one that has weight.
	losing, staying := map[string]int{}, map[string]int{}
	for _, node := range service.nodes {
		if node.Disabled || node.DubboTag != "" {
			continue
		}
		pool := service.Name
		if (node.Protocol == registry.Dubbo || node.Protocol == registry.Triple) && node.Group+node.Version != "" {
			pool += fmt.Sprintf(" (group %s, version %s)", cmp.Or(node.Group, "none"), cmp.Or(node.Version, "none"))
		}
		side := staying
		if isChanged(node.HostPort()) {
			side = losing
		}
		side[pool] = max(side[pool], 1+min(node.Weight, 1))
	}
	for _, pool := range slices.Sorted(maps.Keys(losing)) {
		if staying[pool] < losing[pool] {
			return pool
		}
	}
	return ""
}
