// Package fleet is an operator's view of the whole registry: every instance of every
// service, the sick and the disabled too, and every sidecar. It also writes the overrides
// that take an instance out or change its weight, and the node of a running sidecar.
//
// Every string in a result comes from ZooKeeper, and may hold any text.
package fleet

import (
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/registry"
)

// State says whether an instance gets traffic.
type State string

// The states.
const (
	Healthy State = "healthy"
	// Sick: its checks fail, or have yet to pass.
	Sick State = "sick"
	// Disabled: an override, a drain, maintenance or its own node keeps traffic from it.
	Disabled State = "disabled"
	// Standby: it is healthy, and another instance of its exclusive service is the primary.
	Standby State = "standby"
	// Gone: nothing is left of it but an override, which applies again if it returns.
	Gone State = "gone"
)

// causeNotExclusive is for an instance that is registered beside a primary. No mark has it.
const causeNotExclusive registry.Cause = "not-exclusive"

// Service is one service at the time that it was read.
type Service struct {
	Name    string `json:"name"`
	DNSName string `json:"dns_name"`
	Counts
	// Instances holds each address once, in order.
	Instances []Instance `json:"-"`
	// Overrides includes those for every host, which no Instance lists.
	Overrides []registry.Override `json:"overrides,omitempty"`
	Policy    registry.Policy     `json:"policy,omitzero"`
	// Unreadable counts the nodes that were skipped as malformed or forbidden.
	Unreadable int `json:"unreadable,omitempty"`
	// Problem says why a part of the service could not be read, if that is so.
	Problem string `json:"problem,omitempty"`

	contents discovery.Contents
	// partial says that the Problem may hide instances.
	partial bool
}

// Counts gives the number of a service's instances in each state.
type Counts struct {
	Healthy  int `json:"healthy"`
	Sick     int `json:"sick"`
	Disabled int `json:"disabled"`
	Standby  int `json:"standby"`
	Gone     int `json:"gone"`
}

func (c *Counts) add(state State) {
	switch state {
	case Healthy:
		c.Healthy++
	case Sick:
		c.Sick++
	case Disabled:
		c.Disabled++
	case Standby:
		c.Standby++
	case Gone:
		c.Gone++
	}
}

// Instance is one address of a service.
type Instance struct {
	Service string `json:"service"`
	// Host is an IP address, or the host name under which the instance is registered.
	Host  string `json:"host"`
	Port  uint16 `json:"port"`
	State State  `json:"state"`
	// Cause is why it is Sick, Disabled or on Standby.
	Cause registry.Cause `json:"cause,omitempty"`
	// Since is when it was registered, or when its sidecar marked it, if that is known.
	Since time.Time `json:"since,omitzero"`
	// Overrides are those for exactly this address.
	Overrides []registry.Override `json:"overrides,omitempty"`

	// The rest is not known of an instance that is Gone.
	Protocol string `json:"protocol,omitempty"`
	// Weight is the one after overrides, and before any warm-up.
	Weight   int           `json:"weight"`
	Tags     []string      `json:"tags,omitempty"`
	Zone     string        `json:"zone,omitempty"`
	Meta     registry.Meta `json:"meta,omitempty"`
	Group    string        `json:"group,omitempty"`
	Version  string        `json:"version,omitempty"`
	DubboTag string        `json:"dubbo_tag,omitempty"`
}

// Address joins the host and the port.
func (in Instance) Address() string { return net.JoinHostPort(in.Host, strconv.Itoa(int(in.Port))) }

// Why says in words why the instance is in its state, and gives its overrides with who
// wrote them. It is empty for a healthy instance without any.
func (in Instance) Why() []string {
	var reasons []string
	if text := in.causeText(); text != "" {
		reasons = append(reasons, text)
	}
	for _, override := range in.Overrides {
		reasons = append(reasons, override.String())
	}
	return reasons
}

func (in Instance) causeText() string {
	switch in.Cause {
	case registry.CauseFailed:
		return "fails its checks"
	case registry.CauseStarting:
		return "has yet to pass its checks"
	case registry.CauseDrain:
		return "drained"
	case registry.CauseMaintenance:
		return "in maintenance"
	case registry.CauseStop:
		return "stopping"
	case registry.CauseStandby:
		return "another instance is the primary"
	case registry.CauseDisabled:
		// Weight 0 disables an instance that has only a Curator node.
		if slices.ContainsFunc(in.Overrides, func(o registry.Override) bool { return o.Disabled || (o.Weight != nil && *o.Weight == 0) }) {
			return ""
		}
		return "disabled by its own node, or by another tool's rule"
	case causeNotExclusive:
		return "lacks --exclusive, so sidecars use only the primary"
	default:
		return string(in.Cause)
	}
}

func (in Instance) hasDisablingOverride() bool {
	return slices.ContainsFunc(in.Overrides, func(o registry.Override) bool { return o.Disabled })
}
