package discovery

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// addFellOut completes a view with the last resort. Those without a mark
// are added to unconfirmed and probed, because their addresses may be reused.
func (f *serviceWatcher) addFellOut(v *view, unconfirmed map[netip.AddrPort]bool, now time.Time) {
	if v.Failing = f.failing; len(f.departures) == 0 {
		return
	}
	if !v.Stale() {
		v.expires = earlier(v.expires, f.departures.expire(now))
	}
	rules := slices.Collect(maps.Values(f.retained.rules))
	lostRules := slices.Collect(maps.Values(f.retained.lostRules))
	for _, d := range f.departures.usable() {
		in, addr := applyRules(applyRules(d.instance, f.name, lostRules), f.name, rules), addrOf(d.instance)
		if held := unconfirmed[addr]; held || v.Policy.NoLastResort || d.instance.Disabled || in.Disabled || !in.SpeaksHTTP() {
			continue
		}
		if v.Stale() || !d.until.IsZero() {
			if unconfirmed[addr] = true; f.prober.found[addr] {
				continue
			}
			v.toProbe = append(v.toProbe, addr)
		}
		v.FellOut = append(v.FellOut, catalog.Endpoint{Instance: in, Addr: addr})
	}
	slices.SortFunc(v.FellOut, func(a, b catalog.Endpoint) int { return a.Addr.Compare(b.Addr) })
}
