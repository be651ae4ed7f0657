package catalog

import (
	"slices"
	"sync"
)

// applications are those that have provided a service in any ensemble of a Union. One ensemble may
// have the routing rules of an application whose providers are all in another.
type applications struct {
	mu    sync.Mutex
	names []string
	grown chan struct{} // nil until somebody waits for it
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
	if a.grown == nil {
		a.grown = make(chan struct{})
	}
	return slices.Clip(a.names), a.grown
}

func (a *applications) add(endpoints []*Endpoint) {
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
}
