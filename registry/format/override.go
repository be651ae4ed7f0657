package format

import (
	"errors"

	"github.com/zksidecar/zksidecar/registry"
)

// ParseOverride reads the name of a node in a configurators directory. A rule
// that is switched off, or is meant for consumers, comes back as the zero Rule.
func ParseOverride(node string) (registry.Rule, error) {
	u, err := parseDubboURL(node)
	if err != nil {
		return registry.Rule{}, err
	}
	p := u.params
	switch {
	case u.scheme == "absent" || u.scheme == "empty":
		// absent:// fills in only what a provider left out, and empty:// is no rule.
		return registry.Rule{}, nil
	case u.scheme != "override":
		return registry.Rule{}, errors.New("the URL is not an override:// rule")
	case !p.boolean("enabled", true) || p["side"] == "consumer":
		return registry.Rule{}, nil
	case u.port == 0 && u.host != registry.AnyHost:
		// Without a port, the host is that of a consumer.
		return registry.Rule{}, nil
	}
	rule := registry.Rule{Host: u.host, Port: u.port, Application: p["application"], Group: p.group(), Version: p["version"]}
	for key, value := range p {
		if note, ok := parseNote(key, value); ok {
			rule.Note = note
		} else if len(key) > 1 && key[0] == '~' {
			rule.Conditions = append(rule.Conditions, registry.Param{Key: key[1:], Value: value})
		}
	}
	rule.Priority, err = p.integer("priority", 32, 0)
	if err != nil {
		return registry.Rule{}, err
	}
	return withChanges(rule, p)
}

// withChanges returns the rule with the changes that p asks for.
func withChanges(r registry.Rule, p params) (registry.Rule, error) {
	if p.get("weight") != "" {
		weight, err := p.integer("weight", 32, 0)
		if err != nil {
			return registry.Rule{}, err
		}
		r.Weight = new(int(weight))
	}
	if p.get("disabled") != "" {
		r.Disabled = new(p.boolean("disabled", false))
	}
	return r, nil
}
