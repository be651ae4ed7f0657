package catalog

import (
	"slices"
	"sync"
	"time"
)

// Table holds endpoints in a form that one publication can share with the next, so that a change
// costs little in a large service. They are copied when somebody first asks for the snapshot.
type Table struct {
	// Rows are in order of address, and have their full weight. They must never change.
	Rows []*Endpoint
	// At is the time for which warm-ups are applied.
	At time.Time
}

func (t Table) endpoints() []Endpoint {
	endpoints := make([]Endpoint, len(t.Rows))
	for i, row := range t.Rows {
		e := &endpoints[i]
		*e = *row
		if e.Warmup > 0 && e.Instance.Warming(t.At) {
			e.Warming, e.Weight, e.FullWeight = true, e.WeightAt(t.At), e.Weight
		}
	}
	return endpoints
}

// publication is one state of a service, whose snapshot is made on first use.
type publication struct {
	listing      Listing
	hadInstances bool // in this state or an earlier one, sound or not
	snapshot     func() *Snapshot
}

// publish needs Catalog.mu.
func (svc *service) publish(index uint64, listing Listing, callerZone string) {
	before, now := svc.latest.Load(), time.Now()
	p := &publication{listing: listing}
	p.hadInstances = before != nil && before.hadInstances || len(listing.Endpoints)+len(listing.Table.Rows)+len(listing.LastResorts)+
		len(listing.Failing)+listing.Unreadable+listing.Unresolved+listing.Disabled+listing.Unreachable > 0
	hasPlain := slices.ContainsFunc(listing.Table.Rows, func(e *Endpoint) bool { return e.DubboTag == "" }) ||
		slices.ContainsFunc(listing.Endpoints, func(e Endpoint) bool { return e.DubboTag == "" })
	servedHTTP := !hasPlain && before != nil && before.snapshot().ServesHTTP
	p.snapshot = sync.OnceValue(func() *Snapshot {
		s := newSnapshot(svc, index, now, listing, callerZone)
		s.ServesHTTP = s.ServesHTTP || servedHTTP
		return s
	})
	svc.latest.Store(p)
}

// snapshot is nil until the service is first read.
func (svc *service) snapshot() *Snapshot {
	if p := svc.latest.Load(); p != nil {
		return p.snapshot()
	}
	return nil
}
