package api

import (
	"fmt"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry/routing"
)

// RoutingRule is one of Dubbo's routing rules that concerns a service.
type RoutingRule struct {
	Name string `json:"name"`
	// InForce sums up the last version that could be obeyed. It is empty if there is none.
	InForce string `json:"in_force,omitempty"`
	// Problem says why the rule is not obeyed as ZooKeeper has it now.
	Problem string `json:"problem,omitempty"`
}

// NotObeyed is a sentence, without its full stop, for a rule that has a Problem.
func (r RoutingRule) NotObeyed() string {
	text := fmt.Sprintf("%s is not obeyed: it %s", r.Name, r.Problem)
	if r.InForce != "" {
		text += "; its last good version stays in force"
	}
	return text
}

// NotObeyed lists the rules that have a Problem.
func (f Followed) NotObeyed() []RoutingRule {
	return slices.DeleteFunc(slices.Clone(f.RoutingRules), func(r RoutingRule) bool { return r.Problem == "" })
}

// NewRoutingRules describes the rules that concern a service.
func NewRoutingRules(snap *catalog.Snapshot) (rules []RoutingRule) {
	for _, node := range snap.Rules {
		described := RoutingRule{Name: node.Name, Problem: node.Problem}
		switch rule := node.Rule; {
		case !rule.HasEffect():
		case snap.Obeys(rule):
			described.InForce = summarize(rule)
		case node.Problem == "" && slices.ContainsFunc(snap.Endpoints, func(e *catalog.Endpoint) bool { return e.Application == rule.Application && e.IsAtLeast(3) }):
			described.Problem = "lacks configVersion: v3.0, and so is only for the calls that the application makes"
		}
		if described.InForce+described.Problem != "" {
			rules = append(rules, described)
		}
		if described.InForce == "" {
			continue
		}
		if gap := snap.Gap(node.Rule); gap != "" {
			rules = append(rules, RoutingRule{Name: "a part of " + node.Name, Problem: gap})
		}
	}
	return rules
}

func summarize(rule *routing.Rule) string {
	var parts []string
	for _, tag := range rule.Tags {
		parts = append(parts, "lane "+tag.Name)
	}
	for _, condition := range rule.Conditions {
		parts = append(parts, condition.Text)
	}
	summary := routing.Shorten(strings.Join(parts, "; "))
	if rule.Force {
		summary += " (force)"
	}
	if slices.ContainsFunc(rule.Conditions, (*routing.Condition).TestsArguments) {
		summary += " (no object, list or gRPC message equals an argument's value)"
	}
	return summary
}

// NewExcluded describes the instances that a lane or a rule keeps out of a selection.
func NewExcluded(chosen *catalog.Selection) (instances []Instance) {
	for _, excluded := range chosen.Excluded() {
		in := NewInstance(excluded.Endpoint)
		in.Lanes, in.Why = chosen.Snapshot.Lanes(excluded.Endpoint), excluded.Why
		instances = append(instances, in)
	}
	slices.SortStableFunc(instances, func(a, b Instance) int { return a.AddrPort().Compare(b.AddrPort()) })
	return instances
}
