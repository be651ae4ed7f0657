package format

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net"
	"strconv"
	"strings"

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

// notePrefix starts the key of the condition that carries a rule's Note, as JSON in base64.
//
// In the node's name, the note reaches every reader with the listing that it makes anyway.
// As a condition with the value "*" it always holds, and Dubbo does not copy it into the
// provider's URL, as it does any other parameter.
const notePrefix = "~zksidecar.note."

// OverrideNode is the name of the node in a configurators directory that holds a rule for
// one host and port. ParseOverride reads it.
func OverrideNode(service string, rule registry.Rule) string {
	query := []string{"dynamic=false"}
	if rule.Disabled != nil {
		query = append(query, "disabled="+strconv.FormatBool(*rule.Disabled))
	}
	if rule.Weight != nil {
		query = append(query, "weight="+strconv.Itoa(*rule.Weight))
	}
	note, _ := json.Marshal(rule.Note) // strings and a time of this era cannot fail
	query = append(appendGroupAndVersion(query, rule.Group, rule.Version), notePrefix+base64.RawURLEncoding.EncodeToString(note)+"=*")
	return overrideNodeName(net.JoinHostPort(rule.Host, strconv.Itoa(int(rule.Port))), service, query)
}

func overrideNodeName(address, service string, query []string) string {
	return registry.JavaEscape("override://" + address + "/" + service + "?category=configurators&" + strings.Join(query, "&"))
}

func appendGroupAndVersion(query []string, group, version string) []string {
	if group != "" {
		query = append(query, "group="+group)
	}
	if version != "" {
		query = append(query, "version="+version)
	}
	return query
}

// parseNote reads a parameter of an override:// URL, and reports whether it is a note.
func parseNote(key, value string) (note registry.Note, ok bool) {
	encoded, found := strings.CutPrefix(key, notePrefix)
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if !found || value != "*" || err != nil || json.Unmarshal(data, &note) != nil || note.IsZero() {
		return registry.Note{}, false
	}
	return note, true
}
