package registry

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
)

// Override describes an override:// rule that disables instances or sets their weight.
type Override struct {
	// Address is HOST:PORT, with "*" for any host or any port.
	Address  string `json:"address"`
	Disabled bool   `json:"disabled,omitempty"`
	Weight   *int   `json:"weight,omitempty"`
	// Note is zero for a rule that another tool wrote.
	Note
}

// String says what the override does, and who wrote it and why. It may hold any text.
func (o Override) String() string {
	effect := "disabled"
	if !o.Disabled && o.Weight != nil {
		effect = fmt.Sprintf("weight %d", *o.Weight)
	}
	if o.IsZero() {
		return effect + " by another tool's override:// rule"
	}
	return effect + " " + o.Note.String()
}

// DescribeRules lists what the rules do, in order of address. The copies of a rule for
// several groups and versions are listed once.
func DescribeRules(rules map[string]Rule) []Override {
	var overrides []Override
	for rule := range maps.Values(rules) {
		if !rule.HasEffect() {
			continue
		}
		host, port := rule.Host, strconv.Itoa(int(rule.Port))
		if host == AnyHost {
			host = "*"
		}
		if rule.Port == 0 {
			port = "*"
		}
		overrides = append(overrides, Override{net.JoinHostPort(host, port), rule.disables(), rule.Weight, rule.Note})
	}
	order := func(a, b Override) int {
		return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.String(), b.String()))
	}
	slices.SortFunc(overrides, order)
	return slices.CompactFunc(overrides, func(a, b Override) bool { return order(a, b) == 0 })
}
