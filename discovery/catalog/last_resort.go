package catalog

import (
	"slices"
	"strings"
)

// LastResort answers a name from the instances that have left the registry, or gives
// nil. It is for HTTP requests to a name that had no listed instance for them. If one has
// been listed since, it gives the listed ones.
func (c *Catalog) LastResort(name string, req Request) *Selection {
	names := c.names.Load()
	if names == nil {
		return nil
	}
	svc, selectors := names.find(name)
	if svc == nil {
		return nil
	}
	snap := svc.snapshot()
	if snap == nil {
		return nil
	}
	if listed := snap.selection(selectors).For(req); listed != nil && listed.SpeaksHTTP() {
		return listed
	}
	return snap.lastResortFor(selectors, req)
}

// IsLastResort reports whether the endpoints are instances that have left the registry.
func (s *Selection) IsLastResort() bool { return s.Snapshot.isLastResort }

// LastResort is what HTTP requests for the plain name go to now because no listed
// instance can take them, or nil.
func (s *Snapshot) LastResort() *Selection {
	if s.plain.SpeaksHTTP() {
		return nil
	}
	return s.lastResortFor("", Request{})
}

func (s *Snapshot) lastResortFor(selectors string, req Request) *Selection {
	// Callers know of different instances that have left the registry, and would not agree on a leader.
	if s.lastResorts == nil || slices.Contains(strings.Split(selectors, "."), "leader") {
		return nil
	}
	if chosen := s.lastResorts.selection(selectors).For(req); chosen != nil && len(chosen.Endpoints) > 0 {
		return chosen
	}
	return nil
}
