package discovery

import (
	"cmp"
	"context"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

// view is what is derived from a serviceWatcher's state at one moment.
type view struct {
	catalog.Listing
	peers []Peer // what to save: before warm-up, and with the unreachable ones
	// toProbe are the addresses to probe, and anyListed says that there are others.
	toProbe   []netip.AddrPort
	anyListed bool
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
		v.expires = earlier(v.expires, giveUp)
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
		f.opts.Store.SavePeers(f.name, withoutPrimary(v.peers), v.Policy)
	}
	return v
}

func (f *serviceWatcher) buildView(ctx context.Context, now time.Time) view {
	v := view{Listing: catalog.Listing{StaleSince: f.staleSince, Unreadable: f.unreadable, Problem: f.problem}}
	v.Policy, v.PolicyProblem = f.policy.inForce, f.policy.problem
	v.Overrides = registry.DescribeRules(f.retained.rules)
	// A hold is time to register again, so it cannot end while nobody can.
	if !v.Stale() && len(f.retained.held) > 0 {
		if f.retained.expire(now); len(f.retained.held) > 0 {
			v.expires = f.retained.until
		}
	}
	size := len(f.retained.listed) + len(f.retained.held)
	v.Unavailable = f.refused && size == 0
	v.Endpoints, v.peers = make([]catalog.Endpoint, 0, size), make([]Peer, 0, size)
	unconfirmed := map[netip.AddrPort]bool{}
	f.retained.each(f.name, func(in registry.Instance, held bool) {
		if in.Disabled {
			v.Disabled++
			return
		}
		ip, resolved := f.hosts.address(ctx, in.Host, now)
		if !resolved {
			v.Unresolved++
			return
		}
		v.peers = append(v.peers, Peer{in, ip})
		addr := netip.AddrPortFrom(ip, in.Port)
		switch {
		case !held && !v.Stale():
			v.anyListed = true
		case f.prober.found[addr]:
			unconfirmed[addr] = true
			v.Unreachable++
			return
		case !unconfirmed[addr]:
			unconfirmed[addr] = true
			v.toProbe = append(v.toProbe, addr)
		}
		warming, fullWeight := in.Warming(now), 0
		if warming {
			// Twenty steps make a smooth enough line.
			v.expires = earlier(v.expires, now.Add(min(max(in.Warmup/20, 100*time.Millisecond), 5*time.Second)))
			in.Weight, fullWeight = in.WeightAt(now), in.Weight
		}
		v.Endpoints = append(v.Endpoints, catalog.Endpoint{Instance: in, Addr: addr, Held: held, Warming: warming, FullWeight: fullWeight})
	})
	slices.SortFunc(v.Endpoints, func(a, b catalog.Endpoint) int {
		if order := a.Addr.Compare(b.Addr); order != 0 {
			return order
		}
		return cmp.Or(catalog.ByRegistrationOrder(a, b), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version))
	})
	f.addFellOut(&v, unconfirmed, now)
	f.prober.keepOnly(unconfirmed)
	v.expires = earlier(v.expires, f.hosts.prune(now))
	return v
}
