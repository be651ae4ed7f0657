package discovery

import (
	"cmp"
	"context"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/registry"
)

// view is what is derived from a serviceWatcher's state at one moment.
type view struct {
	catalog.Listing
	peers []Peer // what to save: before warm-up, and with the unreachable ones
	// unconfirmed holds the addresses that ZooKeeper does not confirm, and that another program may
	// have been given. toProbe are those that are still in use, and anyListed says that there are others.
	unconfirmed map[netip.AddrPort]bool
	toProbe     []netip.AddrPort
	anyListed   bool
	// expires is when time alone will change the view. The zero time is never.
	expires time.Time
}

func (v view) expired() <-chan time.Time {
	if v.expires.IsZero() {
		return nil
	}
	return time.After(time.Until(v.expires))
}

// publish makes a new snapshot if the view differs from the last one.
func (f *serviceWatcher) publish(ctx context.Context) view {
	if !f.known {
		return view{}
	}
	now := time.Now()
	v := f.buildView(ctx, now)
	// Delay the first snapshot while hosts resolve, so that the first answer is complete.
	if giveUp := f.created.Add(firstSnapshotWait); f.published == nil && v.Unresolved > 0 && now.Before(giveUp) && f.hosts.pending() {
		v.expires = members.Earlier(v.expires, giveUp)
		return v
	}
	if f.published != nil && reflect.DeepEqual(*f.published, v.Listing) {
		return v
	}
	if f.published != nil && v.Unreachable > f.published.Unreachable {
		f.log.Warn("dropped peers that take no connection and that ZooKeeper does not confirm", "peers", v.Unreachable)
	}
	if f.published != nil {
		logChanges(ctx, f.log, f.published.Endpoints, v.Endpoints)
	}
	if f.opts.Store != nil && v.Stale() && (f.published == nil || !f.published.Stale()) {
		f.opts.Store.SaveStaleSince(f.name, v.StaleSince)
	}
	f.published = &v.Listing
	f.catalog.Publish(f.name, v.Listing)
	if f.opts.Store != nil && !v.Stale() && !v.Unavailable {
		f.opts.Store.SavePeers(f.name, v.peers, v.Policy)
	}
	return v
}

func (f *serviceWatcher) buildView(ctx context.Context, now time.Time) view {
	v := view{unconfirmed: map[netip.AddrPort]bool{}}
	v.Listing = catalog.Listing{
		StaleSince: f.staleSince, Unreadable: f.unreadable, Problem: f.problem, Policy: f.policy.inForce, PolicyProblem: f.policy.problem,
	}
	if !v.Stale() {
		v.expires = f.memory.Expire(now)
	}
	facts, size := f.memory.Facts(f.name), f.memory.Registered()+f.memory.Held()
	v.Overrides = registry.DescribeRules(facts.Rules)
	v.Unavailable = f.refused && size == 0
	v.Endpoints, v.peers = make([]catalog.Endpoint, 0, size), make([]Peer, 0, size)

	leased := f.leasePrimary(&v, now)
	if in := f.memory.FailingPrimary(); in != nil && leased {
		ip, _ := f.hosts.address(ctx, in.Host, now)
		v.FailingPrimary = netip.AddrPortFrom(ip, in.Port)
	}

	var unusual []members.Member
	for _, m := range members.List(facts) {
		for _, in := range m.Nodes {
			if in.Disabled {
				v.Disabled++
			}
		}
		switch {
		case !leased:
			m.Status = m.With(members.Seen{NoZooKeeper: true})
		case len(m.Serving) > 0:
			f.addEndpoints(ctx, &v, &m, now)
		case m.LastResort && !v.Policy.NoLastResort:
			f.addLastResort(&v, m)
		}
		if !m.IsUsual() {
			unusual = append(unusual, m)
		}
	}
	slices.SortFunc(unusual, members.InAddressOrder)
	for _, m := range unusual {
		v.States = append(v.States, catalog.InstanceState{Address: m.HostPort(), Status: m.Status})
		if ip, err := netip.ParseAddr(m.Host); err == nil && m.Cause == registry.CauseFailed {
			v.Failing = append(v.Failing, netip.AddrPortFrom(ip, m.Port))
		}
	}
	slices.SortFunc(v.Endpoints, byAddress)
	slices.SortFunc(v.LastResorts, byAddress)
	f.prober.keepOnly(v.unconfirmed)
	v.expires = members.Earlier(v.expires, f.hosts.prune(now))
	return v
}

func byAddress(a, b catalog.Endpoint) int {
	if order := a.Addr.Compare(b.Addr); order != 0 {
		return order
	}
	return cmp.Or(catalog.ByRegistrationOrder(a, b), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version))
}

// addEndpoints adds the nodes of a healthy member, unless this caller has seen that it cannot use them.
// It gives the member what was seen, and the address that its host resolves to.
func (f *serviceWatcher) addEndpoints(ctx context.Context, v *view, m *members.Member, now time.Time) {
	ip, resolved := f.hosts.address(ctx, m.Host, now)
	if !resolved {
		v.Unresolved += len(m.Serving)
		m.Status = m.With(members.Seen{Unresolved: true})
		return
	}
	if !m.IsUsual() || v.Stale() {
		m.Instance = &registry.Instance{Host: ip.String(), Port: m.Port, Exclusive: m.Exclusive}
	}
	for _, in := range m.Serving {
		// Another instance may be the primary by the time that saved peers are used.
		if !in.Exclusive {
			v.peers = append(v.peers, Peer{*in, ip})
		}
	}
	addr, held := netip.AddrPortFrom(ip, m.Port), m.Cause == members.CauseHeld
	// With a primary there are no others to show that our own network works. ZooKeeper shows it.
	v.anyListed = v.anyListed || !v.Stale() && (!held || m.Exclusive)
	if (held || v.Stale()) && !f.keepProbing(v, addr) {
		v.Unreachable += len(m.Serving)
		m.Status = m.With(members.Seen{Unreachable: true})
		return
	}
	for _, in := range m.Serving {
		e := catalog.Endpoint{Instance: *in, Addr: addr, Held: held, Warming: in.Warming(now)}
		if e.Warming {
			// Twenty steps make a smooth enough line.
			v.expires = members.Earlier(v.expires, now.Add(min(max(in.Warmup/20, 100*time.Millisecond), 5*time.Second)))
			e.Weight, e.FullWeight = in.WeightAt(now), in.Weight
		}
		v.Endpoints = append(v.Endpoints, e)
	}
}

func (f *serviceWatcher) addLastResort(v *view, m members.Member) {
	ip, _ := netip.ParseAddr(m.Host) // a last resort has no host name
	addr := netip.AddrPortFrom(ip, m.Port)
	if m.Marked && !v.Stale() || f.keepProbing(v, addr) {
		v.LastResorts = append(v.LastResorts, catalog.Endpoint{Instance: *m.Instance, Addr: addr})
	}
}

// keepProbing is for an address that ZooKeeper does not confirm. It reports false if the probes
// have found it unreachable.
func (f *serviceWatcher) keepProbing(v *view, addr netip.AddrPort) bool {
	found := f.prober.found[addr]
	if !found && !v.unconfirmed[addr] {
		v.toProbe = append(v.toProbe, addr)
	}
	v.unconfirmed[addr] = true
	return !found
}
