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

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/registry"
)

// Service is one service at the time that it was read.
type Service struct {
	Name    string `json:"name"`
	DNSName string `json:"dns_name"`
	members.Counts
	// Instances holds each address once, in order.
	Instances []Instance `json:"-"`
	// Overrides includes those for every host, which no Instance lists.
	Overrides []registry.Override `json:"overrides,omitempty"`
	Policy    registry.Policy     `json:"policy,omitzero"`
	// Unreadable counts the nodes that were skipped as malformed or forbidden.
	Unreadable int `json:"unreadable,omitempty"`
	// Problem says why a part of the service could not be read, if that is so.
	Problem string `json:"problem,omitempty"`

	// nodes holds every node after rules.
	nodes []*registry.Instance
	// parts has what each ensemble has of the service. Only a part has an ensemble and facts.
	parts    []Service
	ensemble Ensemble
	facts    members.Facts
	// policyErr says why a part's policy is not known.
	policyErr error
	// inRuleLane has the addresses that a tag rule puts in a lane. It is read only to check a change.
	inRuleLane map[string]bool
	// partial says that the Problem may hide instances.
	partial bool
}

func newService(facts members.Facts) Service {
	service := Service{Name: facts.Service, DNSName: catalog.Fold(facts.Service), Overrides: registry.DescribeRules(facts.Rules), facts: facts}
	list := members.List(facts)
	slices.SortFunc(list, members.InAddressOrder)
	for _, m := range list {
		in := Instance{
			Service: facts.Service, Host: m.Host, Port: m.Port, Status: m.Status, Since: m.Since, Detail: m.Detail, Protocol: m.Protocol, Weight: m.Weight,
			Tags: m.Tags, Zone: m.Zone, Meta: m.Meta, Group: m.Group, Version: m.Version, DubboTag: m.DubboTag,
		}
		in.serving = m.Serving
		for _, override := range service.Overrides {
			if override.Address == in.Address() {
				in.Overrides = append(in.Overrides, override)
			}
		}
		service.Instances = append(service.Instances, in)
		service.nodes = append(service.nodes, m.Nodes...)
		service.Add(m.State)
	}
	return service
}

// Instance is one address of a service.
type Instance struct {
	Service string `json:"service"`
	// Host is an IP address, or the host name under which the instance is registered.
	Host string `json:"host"`
	Port uint16 `json:"port"`
	members.Status
	// Detail is the reason for its maintenance, or what its failing check says.
	Detail string `json:"detail,omitempty"`
	// Since is when it was registered, or when its sidecar marked it, if that is known.
	Since time.Time `json:"since,omitzero"`
	// Overrides are those for exactly this address.
	Overrides []registry.Override `json:"overrides,omitempty"`

	// Ensembles names those that have the instance, if the fleet has several.
	Ensembles []string `json:"ensembles,omitempty"`
	// serving holds the nodes that get traffic.
	serving []*registry.Instance

	// The rest is not known of an instance that is gone.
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
	// Weight 0 disables an instance that has only a Curator node.
	explains := func(o registry.Override) bool { return o.Disabled || (o.Weight != nil && *o.Weight == 0) }
	if in.Cause != "" && (in.Cause != registry.CauseDisabled || !slices.ContainsFunc(in.Overrides, explains)) {
		reason := in.Reason()
		if in.Detail != "" {
			reason += ": " + in.Detail
		}
		reasons = append(reasons, reason)
	}
	for _, override := range in.Overrides {
		reasons = append(reasons, override.String())
	}
	return reasons
}

func (in Instance) hasDisablingOverride() bool {
	return slices.ContainsFunc(in.Overrides, func(o registry.Override) bool { return o.Disabled })
}
