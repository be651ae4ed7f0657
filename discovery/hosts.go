package discovery

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/discovery/members"
)

const (
	hostRefresh = 30 * time.Second
	// hostRetry is also the unit to which the times of lookups are rounded, so that
	// a service's hosts are looked up together and not each at a moment of its own.
	hostRetry     = 5 * time.Second
	hostTimeout   = 10 * time.Second
	lookupsAtOnce = 64
)

// hosts resolves the host names of one service in the background.
type hosts struct {
	resolver Resolver
	created  time.Time
	// changed signals that an address has changed, or that no lookup is left.
	changed chan struct{}
	workers sync.WaitGroup

	mu      sync.Mutex
	byName  map[string]*host
	queue   []*host // waiting for a worker
	running int     // workers
	// moved says that a host has lost or changed its address. due is when a lookup may be due, or zero.
	moved bool
	due   time.Time
}

type host struct {
	name string
	addr netip.Addr
	due  time.Time // of the next lookup
	busy bool      // queued, or being looked up
	used bool      // since the last prune
}

func newHosts(resolver Resolver) *hosts {
	return &hosts{resolver: resolver, created: time.Now(), byName: map[string]*host{}, changed: make(chan struct{}, 1)}
}

// restore sets the address that a host has until its first lookup.
func (h *hosts) restore(name string, addr netip.Addr) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byName[name] = &host{name: name, addr: addr}
}

// address gives what is known of a host now, and starts a lookup if one is due.
func (h *hosts) address(ctx context.Context, name string, now time.Time) (netip.Addr, bool) {
	if addr, err := netip.ParseAddr(name); err == nil {
		return addr.Unmap(), true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	known := h.byName[name]
	if known == nil {
		known = &host{name: name}
		h.byName[name] = known
	}
	known.used = true
	if !known.busy && !now.Before(known.due) {
		known.busy = true
		h.due = members.Earlier(h.due, now.Add(hostRetry))
		h.queue = append(h.queue, known)
		if h.running < lookupsAtOnce {
			h.running++
			h.workers.Go(func() { h.work(ctx) })
		}
	}
	return known.addr, known.addr.IsValid()
}

func (h *hosts) work(ctx context.Context) {
	for known := h.next(ctx); known != nil; known = h.next(ctx) {
		addrs, err := h.lookUp(ctx, known.name)
		h.record(known, addrs, err)
	}
}

// lookUp asks for IPv6 only if there is no IPv4 address, which would be preferred.
func (h *hosts) lookUp(ctx context.Context, name string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	if addrs, _ := h.resolver.LookupNetIP(ctx, "ip4", name); len(addrs) > 0 {
		return addrs, nil
	}
	return h.resolver.LookupNetIP(ctx, "ip", name)
}

// next takes a host from the queue. If it returns nil, the worker must end.
func (h *hosts) next(ctx context.Context) (known *host) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.queue) > 0 && ctx.Err() == nil {
		known, h.queue = h.queue[0], h.queue[1:]
		return known
	}
	h.running--
	if h.running == 0 {
		h.queue = nil
		signal(h.changed)
	}
	return nil
}

// record takes in an answer. An instance is one process, so it gets one address:
// with several it would be drawn too often.
func (h *hosts) record(known *host, addrs []netip.Addr, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before, pause := known.addr, hostRetry
	if len(addrs) > 0 {
		// The lowest, which is IPv4 if there is one, and the same on every sidecar.
		known.addr = slices.MinFunc(addrs, func(a, b netip.Addr) int { return a.Unmap().Compare(b.Unmap()) }).Unmap()
		pause = hostRefresh
	} else if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsNotFound {
		// Any other failure is the name server's, and the old address stays.
		known.addr = netip.Addr{}
	}
	known.busy = false
	known.due = h.created.Add((time.Since(h.created) + pause).Round(hostRetry))
	if known.addr != before {
		h.moved = h.moved || before.IsValid()
		signal(h.changed)
	}
}

// takeOutdated reports whether address must be asked again for every host that is in use.
func (h *hosts) takeOutdated(now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	outdated := h.moved || !h.due.IsZero() && !now.Before(h.due)
	h.moved = false
	return outdated
}

// nextDue is when the next lookup may be due, or the zero time.
func (h *hosts) nextDue() time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.due
}

// prune forgets the hosts that address has not been asked for since the last prune.
func (h *hosts) prune(now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var due time.Time
	maps.DeleteFunc(h.byName, func(_ string, known *host) bool { return !known.used })
	for _, known := range h.byName {
		known.used = false
		if known.busy {
			due = members.Earlier(due, now.Add(hostRetry))
		} else {
			due = members.Earlier(due, known.due)
		}
	}
	h.due = due
}

// pending reports whether a signal on changed is waiting, or is sure to come.
func (h *hosts) pending() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.running > 0 || len(h.changed) > 0
}

// signal wakes the receiver of a channel with a buffer of one, and never blocks.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
