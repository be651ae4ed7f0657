// Package routing chooses the instances that a request may reach, by its lane and by Dubbo's tag and
// condition rules. It has no I/O. Package format reads the rules.
//
// Where Dubbo 2.7 and 3 differ, it follows Dubbo 3, except as Rule.ForDubbo3 says.
package routing

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"

	"github.com/zksidecar/zksidecar/registry"
)

// The places of the rules in Dubbo's chain. The lowest comes first. Only a rule in a URL can choose its
// own place: Dubbo reads the priority of one in YAML, and does not use it.
const (
	lanePlace      = 100
	servicePlace   = 140
	providersPlace = 145
	callerPlace    = 150
)

// Source is a rule as ZooKeeper holds it. The JSON names are part of the state file's format.
type Source struct {
	Path string `json:"path"`
	// Text is empty for a rule that is written in its node's name.
	Text string `json:"text,omitempty"`
}

// Node is a node that holds a rule for a service.
type Node struct {
	// Name is for people. It holds no secret.
	Name string
	// Rule is the last one that could be obeyed, or nil.
	Rule *Rule
	// Problem says why the node's present content is not obeyed.
	Problem string
}

// Variant is a group and a version of an interface. Each is a service of its own to a Java consumer.
type Variant struct{ Group, Version string }

// Rule is a tag rule or a condition rule. It never changes. One that is switched off has neither
// tags nor conditions.
type Rule struct {
	Source Source
	// Application is empty for a rule that is for one Variant of a service.
	Application string
	Variant     Variant
	// Priority is nil unless the rule is a URL.
	Priority *int
	// Force lets the rule leave no instance.
	Force bool
	// ForDubbo3 says that the rule has a configVersion of v3. Then "key != value" does not hold where
	// the key is missing, and an application's conditions are also for the calls that it gets.
	ForDubbo3  bool
	Tags       []Tag
	Conditions []*Condition
}

// Name is the rule's key in the configuration center, or "route://".
func (r *Rule) Name() string {
	if r.Priority != nil {
		return "route://"
	}
	return path.Base(r.Source.Path)
}

// HasEffect is false for a rule that is nil, switched off or empty.
func (r *Rule) HasEffect() bool { return r != nil && len(r.Tags)+len(r.Conditions) > 0 }

// Gap says why a part of the rule cannot match an instance that it may be meant for. It is the end of a
// sentence that begins with "it", or empty.
func (r *Rule) Gap(instances []Instance) string {
	var keys []string
	for _, tag := range r.Tags {
		if name := tag.Addresses.hostName; name != "" {
			return fmt.Sprintf("has the host name %.80q, and only IP addresses match, as in Dubbo", name)
		}
		for _, m := range tag.Match {
			keys = append(keys, m.Key)
		}
	}
	for _, condition := range r.Conditions {
		keys = append(keys, condition.InstanceKeys()...)
	}
	for _, in := range instances {
		if in.Withheld == nil || !in.isCoveredBy(r) {
			continue
		}
		if i := slices.IndexFunc(keys, in.withholds); i >= 0 {
			return fmt.Sprintf("tests %.40q of %s, which counts as missing: the value looks secret or is too long, or the node has too many keys", keys[i], in.HostPort())
		}
	}
	return ""
}

// Caller is what rules can know of the sidecar.
type Caller struct {
	// Lane is that of the requests that name none.
	Lane string
	// Params are those of a Java consumer's URL, such as "host" and "application". They must not change.
	Params map[string]string
}

// CallerParams gives Caller.Params. A caller without an application is called "zksidecar", so that a rule
// for all applications but one holds for it.
func CallerParams(host netip.Addr, application string, meta []registry.Param) map[string]string {
	params := map[string]string{"side": "consumer", "application": cmp.Or(application, "zksidecar")}
	for _, m := range meta {
		params[m.Key] = m.Value
	}
	if host.IsValid() {
		params["host"], params["address"] = host.String(), host.String()
	}
	return params
}

// Request is what rules can know of one request. The zero value is a DNS query or a tunnel.
type Request struct {
	// Lane is empty for the caller's own.
	Lane string
	// SelectsNoLane says that the selectors in its name do not let it into a lane.
	SelectsNoLane bool
	// Call is nil unless the request is a call with JSON or gRPC. No condition on a call holds for any other.
	Call Call
}

// UnseenArgument stands for an argument that the sidecar does not read. No condition on it holds.
const UnseenArgument = "zksidecar unseen argument"

// Call is a call of a Dubbo method.
type Call interface {
	Method() string
	// Argument gives what Java's String.valueOf does.
	Argument(i int) (text string, found bool)
	Attachment(key string) (text string, found bool)
}
