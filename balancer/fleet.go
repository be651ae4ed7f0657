package balancer

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
	"github.com/zksidecar/zksidecar/discovery"
)

// sweepInterval is how often idle connections are looked over.
const sweepInterval = 5 * time.Second

// fleet is what the balancer remembers of services and instances from one
// snapshot to the next.
type fleet struct {
	// The candidates of a selection, for requests and for tunnels.
	forHTTP, forTCP discovery.Memo[*candidates]
	// nameless counts the requests that named no known service.
	nameless service

	mu       sync.Mutex
	services map[string]*service
}

// service is the state of one service that has had traffic.
type service struct {
	name   string
	budget budget
	counters

	mu        sync.Mutex
	instances map[identity]*instance
	pruned    uint64 // the snapshot that instances was last held against
}

// identity is what makes an instance the same one in two snapshots.
type identity struct {
	addr           netip.AddrPort
	host, protocol string
}

func identityOf(e *discovery.Endpoint) identity { return identity{e.Addr, e.Host, e.Protocol} }

// instance is the state of one address of a service.
type instance struct {
	identity
	ejection           ejection
	requests, failures atomic.Uint64
	listed             uint64 // the newest snapshot known to have it; guarded by service.mu

	// Its open connections: the fast path's, and those of net/http.
	sockets idlePool[*socket.Conn]
	http1   idlePool[*link]
	http2   sharedPool
	// declinedH2 says that the last offer of HTTP/2 over TLS was not taken up.
	declinedH2 atomic.Bool
}

func newFleet() *fleet {
	f := &fleet{services: map[string]*service{}}
	f.forTCP.Build = f.candidatesOf
	f.forHTTP.Build = func(s *discovery.Selection) *candidates {
		return f.candidatesOf(s.Filter(func(e discovery.Endpoint) bool { return e.SpeaksHTTP() }))
	}
	return f
}

func (f *fleet) service(name string) *service {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.services[name] == nil {
		f.services[name] = &service{name: name, instances: map[identity]*instance{}}
	}
	return f.services[name]
}

func (f *fleet) all() []*service {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.services))
}

// tend forgets instances as they leave the registry, and closes connections that
// have long been idle, until ctx ends.
func (f *fleet) tend(ctx context.Context, catalog *discovery.Catalog) {
	sweep := time.NewTicker(sweepInterval)
	defer sweep.Stop()
	for ctx.Err() == nil {
		changed := catalog.Changed()
		for _, svc := range f.all() {
			if chosen, err := catalog.Peek(svc.name); err == nil {
				svc.prune(chosen.Snapshot)
			}
		}
		select {
		case <-changed:
		case now := <-sweep.C:
			f.closeIdle(now.Add(-instanceIdleTimeout))
		case <-ctx.Done():
		}
	}
}

// closeIdle closes the connections to instances that have been idle since before t.
func (f *fleet) closeIdle(t time.Time) {
	for _, svc := range f.all() {
		for _, in := range svc.all() {
			in.closeIdle(t)
		}
	}
}

func (f *fleet) retire() {
	for _, svc := range f.all() {
		for _, in := range svc.all() {
			in.retire()
		}
	}
}

// adopt returns the state of each endpoint of a selection.
func (s *service) adopt(chosen *discovery.Selection) []*instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	instances := make([]*instance, len(chosen.Endpoints))
	for i := range chosen.Endpoints {
		id := identityOf(&chosen.Endpoints[i])
		in := s.instances[id]
		if in == nil {
			in = &instance{identity: id}
			s.instances[id] = in
			s.pruned = 0 // the selection may be older than the last pruning
		}
		in.listed = max(in.listed, chosen.Snapshot.Index)
		instances[i] = in
	}
	return instances
}

// prune retires the instances that snap no longer has.
func (s *service) prune(snap *discovery.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pruned == snap.Index {
		return
	}
	s.pruned = snap.Index
	for i := range snap.Endpoints {
		if in := s.instances[identityOf(&snap.Endpoints[i])]; in != nil {
			in.listed = max(in.listed, snap.Index)
		}
	}
	for id, in := range s.instances {
		if in.listed < snap.Index {
			in.retire()
			delete(s.instances, id)
		}
	}
}

func (s *service) all() []*instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.instances))
}

func (in *instance) closeIdle(t time.Time) {
	in.sockets.closeIdle(t)
	in.http1.closeIdle(t)
	in.http2.closeIdle(t)
}

// retire closes the idle connections now, and the others as their requests end.
func (in *instance) retire() {
	in.sockets.retire()
	in.http1.retire()
	in.http2.retire()
}
