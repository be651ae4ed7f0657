package fleet

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// newService merges a service's nodes, marks and rules into one Instance for each address.
func newService(name string, contents discovery.Contents, marked []Instance) Service {
	service := Service{
		Name: name, DNSName: catalog.Fold(name), Overrides: registry.DescribeRules(contents.Rules),
		Unreadable: contents.Unreadable, contents: contents,
	}
	// Each step replaces what the one before it found for an address.
	byAddress := map[string]Instance{}
	for _, rule := range contents.Rules {
		if rule.Port != 0 && rule.Host != registry.AnyHost {
			gone := Instance{Service: name, Host: rule.Host, Port: rule.Port, State: Gone}
			if slices.ContainsFunc(service.Overrides, func(o registry.Override) bool { return o.Address == gone.Address() }) {
				byAddress[gone.Address()] = gone
			}
		}
	}
	// As for callers, an order counts before a failure.
	for _, in := range marked {
		if other, known := byAddress[in.Address()]; !known || other.State == Gone || other.State == Sick {
			byAddress[in.Address()] = in
		}
	}
	hasPrimary := slices.ContainsFunc(contents.Instances, func(node registry.Instance) bool { return node.Exclusive })
	for address, node := range bestNodes(contents.Instances) {
		in := describe(name, node)
		if in.State, in.Since = Healthy, node.Started; node.Disabled {
			in.State, in.Cause, in.Since = Disabled, registry.CauseDisabled, time.Time{}
		} else if hasPrimary && !node.Exclusive {
			in.State, in.Cause = Disabled, causeNotExclusive
		}
		byAddress[address] = in
	}

	service.Instances = slices.SortedFunc(maps.Values(byAddress), inAddressOrder)
	for i := range service.Instances {
		in := &service.Instances[i]
		for _, override := range service.Overrides {
			if override.Address == in.Address() {
				in.Overrides = append(in.Overrides, override)
			}
		}
		service.add(in.State)
	}
	return service
}

// bestNodes picks, for each address, the node that callers go by: the newest that is not disabled.
func bestNodes(nodes []registry.Instance) map[string]registry.Instance {
	best := make(map[string]registry.Instance, len(nodes))
	for _, node := range nodes {
		other, known := best[node.HostPort()]
		if !known || (other.Disabled && !node.Disabled) || (other.Disabled == node.Disabled && node.NewerThan(other)) {
			best[node.HostPort()] = node
		}
	}
	return best
}

func describe(service string, node registry.Instance) Instance {
	return Instance{
		Service: service, Host: node.Host, Port: node.Port, Protocol: node.Protocol, Weight: node.Weight,
		Tags: node.Tags, Zone: node.Zone, Meta: node.Meta, Group: node.Group, Version: node.Version, DubboTag: node.DubboTag,
	}
}

func markedInstance(service string, mark registry.Mark, data registry.MarkData, stat session.Stat) Instance {
	in := describe(service, data.Instance)
	in.Cause, in.Since = mark.Cause, time.UnixMilli(stat.Ctime)
	switch mark.Cause {
	case registry.CauseFailed, registry.CauseStarting:
		in.State = Sick
	case registry.CauseVouching:
		in.State, in.Cause = Healthy, "" // its node is about to be created
	case registry.CauseStandby:
		in.State = Standby
	default:
		in.State = Disabled
	}
	return in
}

// inAddressOrder puts host names first, and then IP addresses by their value.
func inAddressOrder(a, b Instance) int {
	ipA, _ := netip.ParseAddr(a.Host)
	ipB, _ := netip.ParseAddr(b.Host)
	return cmp.Or(ipA.Compare(ipB), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port))
}
