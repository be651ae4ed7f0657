package registry

import (
	"cmp"
	"slices"
)

// AnyHost stands for every provider in a rule.
const AnyHost = "0.0.0.0"

// Rule is an operator's change to the weight of some instances, or to whether
// they get traffic. It holds nothing secret. The zero Rule changes nothing.
type Rule struct {
	Host        string
	Port        uint16 // 0 is any
	Application string // "" is any
	// Dubbo hands a rule to one group and version, and "" is one of them.
	Group, Version string // "*" is any
	// Conditions are the "~key=value" parameters, with keys less the "~".
	Conditions []Param

	Priority int64
	Weight   *int
	Disabled *bool

	// Note is zero unless `zksidecar disable` or `zksidecar weight` wrote the rule.
	Note Note
}

// HasEffect reports whether the rule disables instances or sets their weight.
func (r Rule) HasEffect() bool { return r.disables() || r.Weight != nil }

func (r Rule) disables() bool { return r.Disabled != nil && *r.Disabled }

// ApplyRules returns the instance with the Weight and Disabled that Dubbo would
// give it. A rule for one host beats a rule for all, and then the higher
// priority wins. Dubbo leaves the rest to the order of a listing; here the more
// cautious rule wins, so that every sidecar reads the same rules the same way.
func ApplyRules(in Instance, rules []Rule) Instance {
	var matching []Rule
	for _, r := range rules {
		if r.matches(in) {
			matching = append(matching, r)
		}
	}
	slices.SortFunc(matching, func(a, b Rule) int { return slices.Compare(a.rank(), b.rank()) })
	for _, r := range matching {
		if r.Weight != nil {
			in.Weight = *r.Weight
		}
		if r.Disabled != nil {
			in.Disabled = *r.Disabled
		}
	}
	return in
}

// rank orders rules. The greatest is applied last, and so wins.
func (r Rule) rank() []int64 {
	var forOneHost, disables, weight int64
	if r.Host != AnyHost {
		forOneHost = 1
	}
	if r.disables() {
		disables = 1
	}
	if r.Weight != nil {
		weight = int64(*r.Weight)
	}
	return []int64{forOneHost, r.Priority, disables, -weight}
}

func (r Rule) matches(in Instance) bool {
	for _, c := range r.Conditions {
		if value, known := in.param(c.Key); c.Value != "*" && (!known || value != c.Value) {
			return false
		}
	}
	return (r.Host == AnyHost || r.Host == in.Host) &&
		(r.Port == 0 || r.Port == in.Port) &&
		matchesWildcard(cmp.Or(r.Application, "*"), in.Application) &&
		matchesWildcard(r.Group, in.Group) &&
		matchesWildcard(r.Version, in.Version)
}

func matchesWildcard(pattern, value string) bool { return pattern == "*" || pattern == value }

// param is the value of a URL parameter, for those that an Instance keeps.
func (in Instance) param(key string) (value string, known bool) {
	switch key {
	case "application":
		return in.Application, true
	case "group":
		return in.Group, true
	case "version":
		return in.Version, true
	case "dubbo.tag":
		return in.DubboTag, true
	default:
		return "", false
	}
}
