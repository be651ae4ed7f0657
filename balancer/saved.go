package balancer

import (
	"net/netip"
	"slices"

	"github.com/zksidecar/zksidecar/balancer/internal/pick"
	"github.com/zksidecar/zksidecar/balancer/recent"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// Saved is what the balancer has learned from its traffic, for the process that replaces this one.
// Two versions of the program exchange it as JSON, so a field may be added but never changed.
type Saved struct {
	Services map[string]savedService `json:"services"`
	Requests []*recent.Request       `json:"requests"`
}

type savedService struct {
	Figures   recent.Saved    `json:"figures"`
	Instances []savedInstance `json:"instances"`
}

type savedInstance struct {
	Addr     netip.AddrPort `json:"address"`
	Host     string         `json:"host"`
	Protocol string         `json:"protocol"`
	State    pick.Saved     `json:"state"`
}

// Save returns the ejections, the verdicts on sick instances, the recent figures, and the failed or slow requests.
func (b *Balancer) Save() Saved {
	saved := Saved{Services: map[string]savedService{}, Requests: b.feed.Save()}
	for _, c := range append(b.clusters.all(), &b.clusters.nameless) {
		service := savedService{Figures: c.figures.Save()}
		for _, in := range c.all() {
			service.Instances = append(service.Instances, savedInstance{in.addr, in.host, in.protocol, c.pick.Save(&in.state)})
		}
		saved.Services[c.name] = service
	}
	return saved
}

// Restore comes before Run, when the catalog has the services. It drops what has left the registry.
func (b *Balancer) Restore(saved Saved) {
	for _, r := range saved.Requests {
		b.feed.Add(r)
	}
	for name, service := range saved.Services {
		if name == "" {
			b.clusters.nameless.figures.Restore(service.Figures)
		} else if snap := b.catalog.Snapshot(name); snap != nil {
			b.clusters.get(name).restore(service, snap)
		}
	}
}

func (c *cluster) restore(saved savedService, snap *catalog.Snapshot) {
	c.figures.Restore(saved.Figures)
	states := map[identity]pick.Saved{}
	for _, in := range saved.Instances {
		states[identityUnder(&snap.Policy, in.Addr, in.Host, in.Protocol)] = in.State
	}
	known := slices.DeleteFunc(slices.Concat(snap.Endpoints, snap.LastResorts), func(e *catalog.Endpoint) bool {
		_, found := states[identityOf(snap, e)]
		return !found
	})
	for _, in := range c.instancesOf(&catalog.Selection{Snapshot: snap, Endpoints: known}) {
		c.pick.Restore(&in.state, states[in.identity])
	}
}
