package balancer

import (
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/pick"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

// need is what a call needs of an instance.
type need int

const (
	needHTTP need = iota
	needHTTPS
	needDubbo
	needTCP
	needs // the number of them
)

func (n need) isMetBy(e catalog.Endpoint) bool {
	if n == needDubbo {
		return e.Protocol == registry.Dubbo || e.Protocol == registry.Triple
	}
	return n == needTCP || n == needHTTP && e.SpeaksHTTP() || e.Protocol == registry.HTTPS
}

// candidates are the instances that a call can go to in one snapshot.
type candidates struct {
	cluster   *cluster
	snapshot  *catalog.Snapshot
	instances []*instance
	set       *pick.Set // of the same instances, in the same order
	protocols []string  // sorted, each once
	// named is the selection that they were taken from, and endpoints are theirs, in their order.
	named     *catalog.Selection
	endpoints []catalog.Endpoint
	dubboUse  dubboUse // set for needHTTP
	// isLastResort says that the instances are not listed.
	isLastResort bool
}

func (cs *clusters) newCandidates(named *catalog.Selection, n need) *candidates {
	chosen := named.Filter(n.isMetBy)
	c := &candidates{cluster: cs.get(chosen.Snapshot.Name), snapshot: chosen.Snapshot, named: named, endpoints: chosen.Endpoints}
	if n == needHTTP {
		c.dubboUse = dubboUseOf(named.Endpoints)
	}
	if c.isLastResort = named.IsLastResort(); !c.isLastResort {
		c.cluster.streams.update(c.snapshot)
	}
	c.instances = c.cluster.instancesOf(chosen)
	policy := &chosen.Snapshot.Policy
	members := make([]pick.Member, len(c.instances))
	for i, in := range c.instances {
		members[i] = pick.Member{Instance: &in.state, Weight: int64(chosen.Endpoints[i].Weight), Warming: chosen.Endpoints[i].Warming}
		if policy.Sticky.By == registry.StickyCookie {
			members[i].Cookie = cookieOf(policy.Salt, in.addr)
		}
		if !slices.Contains(c.protocols, in.protocol) {
			c.protocols = append(c.protocols, in.protocol)
		}
	}
	slices.Sort(c.protocols)
	rules := pick.Rules{Route: chosen.Route, NoOutliers: policy.NoOutliers}
	c.set = c.cluster.pick.NewSet(members, named == named.Snapshot.Plain() && len(members) == len(named.Endpoints), rules)
	return c
}

// draw returns nil when all instances are excluded.
func (c *candidates) draw(now time.Time, req pick.Request) *instance {
	if i := c.set.Draw(now, req); i >= 0 {
		return c.instances[i]
	}
	return nil
}
