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
		f.opts.Store.SavePeers(SavedService{Name: f.name, Peers: v.peers, Policy: v.Policy, TLS: v.TLSHistory})
	}
	return v
}

func (f *serviceWatcher) buildView(ctx context.Context, now time.Time) view {
	v := view{unconfirmed: map[netip.AddrPort]bool{}}
	v.Listing = catalog.Listing{
		StaleSince: f.staleSince, Unreadable: f.unreadable, Problem: f.problem, Policy: f.policy.inForce, PolicyProblem: f.policy.problem,
		ClosedPorts: f.reports,
	}
	if !v.Stale() {
		v.expires = f.memory.Expire(now)
	}
	facts, size := f.memory.Facts(f.name), f.memory.Registered()+f.memory.Held()
	facts.TLSPolicy = v.Policy.TLS
	v.TLSHistory = facts.TLSHistory
	v.Overrides = registry.DescribeRules(facts.Rules)
	v.Unavailable = f.refused && size == 0
	v.Endpoints, v.peers = make([]catalog.Endpoint, 0, size), make([]Peer, 0, size)

	leased := f.leasePrimary(&v, now)
	if in := f.memory.FailingPrimary(); in != nil && leased {
		ip, _ := f.hosts.address(ctx, in.Host, now)
		v.FailingPrimary = netip.AddrPortFrom(ip, in.Port)
	}

	list := members.List(facts)
	var located []locatedMember
	for i := range list {
		m := &list[i]
		for _, in := range m.Nodes {
			if in.Disabled {
				v.Disabled++
			}
		}
		switch {
		case !leased:
			m.Status = m.With(members.Seen{NoZooKeeper: true})
		case len(m.Serving) > 0:
			if found, usable := f.locate(ctx, &v, m, now); usable {
				located = append(located, found)
			}
		case m.LastResort && !v.Policy.NoLastResort:
			f.addLastResort(&v, m)
		}
	}
	v.addEndpoints(located, now)
	unusual := slices.DeleteFunc(list, func(m members.Member) bool { return m.IsUsual() })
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
	f.closed.forget(now.Add(-2*f.client.Status().Timeout), v.unconfirmed)
	v.expires = members.Earlier(v.expires, f.hosts.prune(now))
	return v
}

func byAddress(a, b catalog.Endpoint) int {
	if order := a.Addr.Compare(b.Addr); order != 0 {
		return order
	}
	return cmp.Or(catalog.ByRegistrationOrder(a, b), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version))
}
