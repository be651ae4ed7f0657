package catalog

import (
	"maps"
	"slices"
	"sync"

	"github.com/zksidecar/zksidecar/registry/routing"
)

// maxRouted bounds the selections for requests that one snapshot remembers. Clients choose the
// names and the calls, and each further condition on calls can double their number.
const maxRouted = 1024

// Request is what lanes and routing rules can know of a request.
type Request = routing.Request

// caller is what a choice depends on in the sidecar's own settings.
type caller struct {
	zone string
	routing.Caller
}

func (c caller) equal(other caller) bool {
	return c.zone == other.zone && c.Lane == other.Lane && maps.Equal(c.Params, other.Params)
}

// SetZone sets the zone that the caller prefers. The empty one is no preference.
func (c *Catalog) SetZone(zone string) { c.changeCaller(func(next *caller) { next.zone = zone }) }

// SetLane sets the lane of the requests that name none.
func (c *Catalog) SetLane(lane string) { c.changeCaller(func(next *caller) { next.Lane = lane }) }

// SetCallerParams sets what condition rules know of the caller, and takes over the map. See routing.Caller.
func (c *Catalog) SetCallerParams(params map[string]string) {
	c.changeCaller(func(next *caller) { next.Params = params })
}

// CallerApplication is the application whose condition rule is for all of the caller's requests.
func (c *Catalog) CallerApplication() string {
	if c.filledBy != nil {
		c = c.filledBy.home
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.caller.Params["application"]
}

func (c *Catalog) changeCaller(change func(*caller)) {
	if c.filledBy != nil {
		c.filledBy.changeCaller(change)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.caller
	change(&c.caller)
	if before.equal(c.caller) {
		return
	}
	for _, svc := range c.services() {
		if p := svc.latest.Load(); p != nil {
			c.index++
			svc.publish(c.index, p.listing, c.caller)
		}
	}
	c.notifyChanged()
}

// router is a snapshot's routing.Router, with the selections that it has made.
type router struct {
	*routing.Router
	// ownKey is that of the zero Request.
	ownKey string

	mu     sync.RWMutex
	routed map[string]*Selection
}

// newRouter returns nil for a service that has neither lanes nor rules.
func newRouter(s *Snapshot) *router {
	if !slices.ContainsFunc(s.Rules, func(n routing.Node) bool { return n.Rule != nil }) && !slices.ContainsFunc(s.Endpoints, hasDubboTag) {
		return nil
	}
	r := routing.NewRouter(s.routingInstances(s.Endpoints), s.Rules, s.caller.Caller)
	return &router{Router: r, ownKey: string(r.AppendKey(nil, Request{})), routed: map[string]*Selection{}}
}

func hasDubboTag(e *Endpoint) bool { return e.DubboTag != "" }

func (s *Snapshot) routingInstance(e *Endpoint) routing.Instance {
	return routing.Instance{Instance: &e.Instance, Addr: e.Addr, Service: s.Name}
}

func (s *Snapshot) routingInstances(endpoints []*Endpoint) []routing.Instance {
	instances := make([]routing.Instance, len(endpoints))
	for i, e := range endpoints {
		instances[i] = s.routingInstance(e)
	}
	return instances
}

// Lanes lists the lanes that one of the snapshot's endpoints is in.
func (s *Snapshot) Lanes(e *Endpoint) []string {
	if s.router == nil {
		return nil
	}
	return s.router.Lanes(s.routingInstance(e))
}

// Excluded is an endpoint that has a name's selectors, and that a lane or a rule keeps the request from.
type Excluded struct {
	*Endpoint
	Why string
}

// route divides the endpoints that have a name's labels. It does not change them.
func (s *Snapshot) route(endpoints []*Endpoint, labels []string, req Request) (kept []*Endpoint, excluded []Excluded) {
	if s.router == nil {
		return endpoints, nil
	}
	var selects func(string) bool
	if len(labels) > 0 {
		selects = func(lane string) bool { return slices.Contains(labels, selectorName(lane)) }
	}
	for i, why := range s.router.Choose(s.routingInstances(endpoints), req, selects) {
		if why == "" {
			kept = append(kept, endpoints[i])
		} else {
			excluded = append(excluded, Excluded{endpoints[i], why})
		}
	}
	return kept, excluded
}

// For gives what the selection's name stands for in one request, which may be no instance. It is s
// itself if the service has neither lanes nor rules, or if s is nil. The request is not retained.
func (s *Selection) For(req Request) *Selection {
	if s == nil || s.Snapshot.router == nil {
		return s
	}
	if s.FallbackFor() != "" {
		return s.own.For(req).asFallback(s.fallback)
	}
	own, r := s.own, s.Snapshot.router
	var room [256]byte
	key := r.AppendKey(room[:0], req)
	if string(key) == r.ownKey {
		return own
	}
	key = append(append(key, 0), own.DNSName...)
	if own.All {
		key = append(key, '*')
	}
	r.mu.RLock()
	known := r.routed[string(key)]
	r.mu.RUnlock()
	if known != nil {
		return known
	}
	chosen := s.Snapshot.choose(own.selectors, req)
	chosen.own = own
	if len(own.Endpoints) > 0 && slices.Equal(chosen.Endpoints, own.Endpoints) {
		chosen = own // with all that has been derived from it
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if first := r.routed[string(key)]; first != nil {
		return first
	}
	if len(r.routed) < maxRouted {
		r.routed[string(key)] = chosen
	}
	return chosen
}

// Excluded lists, in order of address, the endpoints that a lane or a rule has kept out of the selection.
// It walks the service, so it is not for the path of a request that is served.
func (s *Selection) Excluded(req Request) []Excluded {
	labels := withoutKeywords(s.own.selectors)
	kept, excluded := s.Snapshot.route(s.Snapshot.matching(labels), labels, req)
	kept = distinct(kept)
	return slices.DeleteFunc(excluded, func(x Excluded) bool {
		_, hasOtherNode := slices.BinarySearchFunc(kept, x.Endpoint, func(a, b *Endpoint) int { return a.Addr.Compare(b.Addr) })
		return hasOtherNode
	})
}
