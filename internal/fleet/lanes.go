package fleet

import (
	"context"
	"net/netip"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// readRuleLanes gives the addresses that a tag rule keeps from the requests without a lane.
func (s Service) readRuleLanes(ctx context.Context) (map[string]bool, error) {
	routed, err := s.Routed(ctx)
	if err != nil {
		return nil, err
	}
	inLane := map[string]bool{}
	for _, e := range routed.Endpoints {
		if e.DubboTag == "" && len(routed.Lanes(e)) > 0 {
			inLane[e.HostPort()] = true
		}
	}
	return inLane, nil
}

// Routed gives the service with its routing rules, as a caller sees it that has no rules of its own.
func (s Service) Routed(ctx context.Context) (*catalog.Snapshot, error) {
	var listing catalog.Listing
	for _, part := range s.parts {
		rules, err := part.ensemble.survey().RoutingRules(ctx, s.Name, s.nodes)
		if err != nil {
			return nil, err
		}
		listing.Rules = catalog.MergeRules(listing.Rules, rules)
		for _, node := range part.nodes {
			addr, _ := netip.ParseAddrPort(node.HostPort())
			listing.Endpoints = append(listing.Endpoints, &catalog.Endpoint{Instance: *node, Addr: addr})
		}
	}
	services := catalog.New()
	services.Publish(s.Name, listing)
	return services.Snapshot(s.Name), nil
}
