package catalog

import (
	"slices"
	"sync"
	"time"
)

// applications are those that have provided a service in any ensemble of a Union. One ensemble may
// have the routing rules of an application whose providers are all in another.
type applications struct {
	mu    sync.Mutex
	names []string
	grown chan struct{} // nil until somebody waits for it
	// read is how many of names the source's latest listing has the rules of.
	read       int
	isFollowed bool
}

// Applications lists those that have provided a service in any of several ensembles. The channel is
// closed when there are more.
func (c *Catalog) Applications(service string) ([]string, <-chan struct{}) {
	svc := c.services()[service]
	if svc == nil {
		return nil, nil
	}
	a := &svc.applications
	a.mu.Lock()
	defer a.mu.Unlock()
	a.isFollowed = true
	if a.grown == nil {
		a.grown = make(chan struct{})
	}
	return slices.Clip(a.names), a.grown
}

// SetApplicationsRead says for how many of the Applications the published listing has the rules.
func (c *Catalog) SetApplicationsRead(service string, count int) {
	if svc := c.services()[service]; svc != nil && count > 0 {
		a := &svc.applications
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.read != count {
			c.partOf.signal()
		}
		a.read = count
	}
}

// awaitRules tells the sources of a service's applications. It returns until when the listing must wait
// for their rules, or the zero time. from is what the listing was made of.
func (u *Union) awaitRules(name string, listing *Listing, sources []Source, from []*publication) time.Time {
	last, unread := u.followed[name], false
	for _, source := range sources {
		if own := source.services()[name]; own != nil && own.applications.add(listing.Endpoints) && !source.disconnected.Load() {
			unread = true
		}
	}
	if unread && last.rulesUntil.IsZero() {
		last.rulesUntil = time.Now().Add(slowSourceWait)
	}
	// The rules may have come only after from was taken.
	if time.Now().Before(last.rulesUntil) && (unread || !slices.Equal(from, publicationsOf(sources, name))) {
		return last.rulesUntil
	}
	if !unread {
		last.rulesUntil = time.Time{}
	}
	return time.Time{}
}

// add reports whether the source has yet to read the rules of some application.
func (a *applications) add(endpoints []*Endpoint) (unread bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := len(a.names)
	for _, e := range endpoints {
		if !slices.Contains(a.names, e.Application) {
			a.names = append(a.names, e.Application)
		}
	}
	if len(a.names) > before && a.grown != nil {
		close(a.grown)
		a.grown = nil
	}
	return a.isFollowed && a.read < len(a.names)
}
