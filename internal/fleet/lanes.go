package fleet

import (
	"context"
	"net/netip"

	"github.com/zksidecar/zksidecar/registry/routing"
)

// readRuleLanes gives the addresses that a tag rule keeps from the requests without a lane.
func (s Service) readRuleLanes(ctx context.Context) (map[string]bool, error) {
	inLane := map[string]bool{}
	for _, part := range s.parts {
		rules, err := part.ensemble.survey().RoutingRules(ctx, s.Name, part.nodes)
		if err != nil {
			return nil, err
		}
		instances := make([]routing.Instance, len(part.nodes))
		for i, node := range part.nodes {
			addr, _ := netip.ParseAddrPort(node.HostPort()) // a host name matches no address
			instances[i] = routing.Instance{Instance: node, Addr: addr, Service: s.Name}
		}
		router := routing.NewRouter(instances, rules, routing.Caller{})
		for _, in := range instances {
			if in.DubboTag == "" && len(router.Lanes(in)) > 0 {
				inLane[in.HostPort()] = true
			}
		}
	}
	return inLane, nil
}
