package catalog

import (
	"slices"
	"time"
)

// maxReleased bounds the names that are followed again if they come back.
const maxReleased = 1000

// Demand receives when TakeNewlyWanted or Releasable may give more than before.
func (c *Catalog) Demand() <-chan struct{} { return c.demand }

// SignalDemand makes Demand receive. It never blocks.
func (c *Catalog) SignalDemand() {
	select {
	case c.demand <- struct{}{}:
	default:
	}
}

func (c *Catalog) want(svc *service) {
	if c.filledBy != nil {
		c.filledBy.want(svc.name)
	} else if svc.wanted.CompareAndSwap(false, true) {
		if c.partOf != nil && c.partOf.merging.Load() {
			c.partOf.namesChanged.Store(true)
			c.partOf.signal()
		}
		c.wantedMu.Lock()
		defer c.wantedMu.Unlock()
		c.newlyWanted = append(c.newlyWanted, svc.name)
		c.SignalDemand()
	}
}

// TakeNewlyWanted returns the services that have been first asked for since the last call.
func (c *Catalog) TakeNewlyWanted() (names []string) {
	c.wantedMu.Lock()
	defer c.wantedMu.Unlock()
	names, c.newlyWanted = c.newlyWanted, nil
	return names
}

// Releasable lists the followed services that left the registry before the given
// time, and have nothing left to serve. Those that watch names stay. Neither
// the time nor watch keeps one whose DNS name a listed service has too. more
// says that others may become releasable.
func (c *Catalog) Releasable(watch []string, before time.Time) (names []string, more bool) {
	index := c.names.Load()
	if index == nil {
		return nil, false
	}
	watched := map[*service]bool{}
	for _, name := range watch {
		svc, _ := index.find(name)
		watched[svc] = true
	}
	for name, since := range index.unlisted {
		svc := index.byName[name]
		switch snap := svc.snapshot(); {
		case watched[svc] && !index.replaced[name], c.partOf.lists(name):
		case since.After(before) && !index.replaced[name], snap == nil, snap.Stale(), len(snap.Endpoints) > 0:
			more = true
		case len(snap.LastResorts) > 0 && !index.replaced[name]:
			more = true
		default:
			names = append(names, name)
		}
	}
	return names, more
}

// Release removes those of the named services that are still unlisted, and returns
// the others. The caller no longer publishes them.
func (c *Catalog) Release(names []string) (listedAgain []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	byName, unlisted := c.names.Load().clone()
	for _, name := range names {
		if _, gone := unlisted[name]; !gone {
			listedAgain = append(listedAgain, name)
			continue
		}
		delete(byName, name)
		delete(unlisted, name)
		c.released = append(c.released, name)
	}
	c.released = slices.Clone(c.released[max(0, len(c.released)-maxReleased):])
	c.names.Store(newNameIndex(byName, unlisted))
	c.notifyChanged()
	return listedAgain
}

// Unused gives the services that are watched only through "*", and have had no instance. A
// registry keeps the directory of every service that it has ever had.
func (c *Catalog) Unused(watch []string) map[string]bool {
	index := c.names.Load()
	if index == nil || !slices.Contains(watch, "*") {
		return nil
	}
	unused := map[string]bool{}
	for name, svc := range index.byName {
		if p := svc.latest.Load(); p != nil && !p.hadInstances && p.listing.Problem == "" {
			unused[name] = true
		}
	}
	for _, name := range watch {
		if svc, _ := index.find(name); svc != nil {
			delete(unused, svc.name)
		}
	}
	return unused
}
