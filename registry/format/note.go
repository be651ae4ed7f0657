package format

import (
	"encoding/base64"
	"encoding/json"
	"net"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/registry"
)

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
