package balancer

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/registry"
)

// blindDraws is how often to draw before walking the list for an instance that
// is neither ejected nor tried. Unless most are, the list is never walked.
const blindDraws = 8

// candidates are the instances that a name can lead to in one snapshot.
type candidates struct {
	selection *discovery.Selection
	service   *service
	instances []*instance // in the order of selection.Endpoints
	protocols []string    // sorted, each once
	// plain says that every instance speaks HTTP/1 without TLS.
	plain bool
}

func (f *fleet) candidatesOf(chosen *discovery.Selection) *candidates {
	svc := f.service(chosen.Snapshot.Name)
	c := &candidates{selection: chosen, service: svc, instances: svc.adopt(chosen), plain: true}
	for _, in := range c.instances {
		if !slices.Contains(c.protocols, in.protocol) {
			c.protocols = append(c.protocols, in.protocol)
		}
		c.plain = c.plain && in.protocol != registry.HTTPS && !in.speaksH2C()
	}
	slices.Sort(c.protocols)
	return c
}

// draw picks an untried instance by weight, an ejected one only if there is no
// other. It returns nil when all have been tried.
func (c *candidates) draw(now time.Time, tried map[*instance]bool) *instance {
	if len(c.instances) == 0 {
		return nil
	}
	for range blindDraws {
		if in := c.instances[c.selection.Draw()]; !tried[in] && in.ejection.admits(now) {
			return in
		}
	}
	if in := c.drawAmong(func(in *instance) bool { return !tried[in] && in.ejection.admits(now) }); in != nil {
		return in
	}
	return c.drawAmong(func(in *instance) bool { return !tried[in] })
}

func (c *candidates) drawAmong(eligible func(*instance) bool) (drawn *instance) {
	var total int64
	for i, in := range c.instances {
		if c.selection.Drawable(i) && eligible(in) {
			weight := int64(max(1, c.selection.Endpoints[i].Weight))
			if total += weight; rand.Int64N(total) < weight {
				drawn = in
			}
		}
	}
	return drawn
}

func (id identity) speaksH2C() bool {
	return id.protocol == registry.H2C || id.protocol == registry.GRPC || id.protocol == registry.Triple
}
