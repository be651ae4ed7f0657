package pick

import (
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// failingBeyondZone is how much more of the latest tries than usual must fail for the zone to
// be ignored.
const failingBeyondZone = 0.25

// Rules are what a service's policy and the caller's zone change about a Set.
type Rules struct {
	// Route has the same members in the same order. If it is nil, weights alone decide.
	Route      *catalog.Route
	NoOutliers bool
	// Sticky says that clients stay with their instances.
	Sticky bool
}

// drawRouted draws by the route's shares. While the drawn member is sound, that costs no more
// than a draw by weight.
func (set *Set) drawRouted(now time.Time, req Request) int {
	s := set.service
	drawn, _ := slices.BinarySearch(set.routed, (1-s.rand.Float64())*set.routed[len(set.routed)-1])
	sound := set.isSound(set.members[drawn], now, req)
	needsPeers := !req.Tunnel && set.needsPeers(set.members[drawn], now)
	if sound && !needsPeers {
		return drawn
	}
	if _, ok := set.divide(req, now, !needsPeers, func(m Member) bool { return set.isSound(m, now, req) }); !ok {
		return -1
	}
	if !needsPeers {
		// The sound members have had their usual shares from the draw above. This one is for
		// what they have gained, so that both draws together give exactly the new shares.
		if i := drawBy(s.rand.Float64(), len(set.members), func(i int) float64 { return set.shares[i] - set.Route.Share(i) }); i >= 0 {
			return i
		}
	}
	return drawBy(s.rand.Float64(), len(set.members), func(i int) float64 { return set.shares[i] })
}

// needsPeers reports whether a member looks so bad that other zones should get traffic too. An
// outlier is found by comparing it with its peers, and a peer without traffic shows nothing.
func (set *Set) needsPeers(m Member, now time.Time) bool {
	h, o := &set.service.history, &m.outlier
	return !set.NoOutliers && (h.failingNow > failingBeyondZone+2*h.usuallyFailing ||
		o.cause == None && o.failures.sum >= fairEvidence ||
		o.cause == None && min(o.open, o.unanswered) >= leastYoungBacklog && now.Sub(o.firstUnanswered) > h.slowAfter())
}

// divide fills in set.shares for the best members that the request can go to, and reports
// whether there are any. A side of 0% gets a request only if the others refuse or drop it. That
// they time out is no reason, because the request may be the cause.
func (set *Set) divide(req Request, now time.Time, preferZone bool, sound func(Member) bool) (sides catalog.SideShares, ok bool) {
	if set.shares == nil {
		set.shares, set.usable = make([]float64, len(set.members)), make([]bool, len(set.members))
	}
	onlyOpen := req.TimedOut && set.hasOpenMemberThatAccepts()
	for _, eligible := range [...]func(i int) bool{
		func(i int) bool { return !set.isClosed(i) && sound(set.members[i]) },
		func(i int) bool { return !set.isClosed(i) && isReachable(set.members[i], now, req) },
		func(i int) bool { return !set.isClosed(i) && acceptsRequests(set.members[i], now, req) },
		func(i int) bool { return isReachable(set.members[i], now, req) },
		func(i int) bool { return !req.Excluded[set.members[i].Instance] },
	} {
		for i, m := range set.members {
			set.usable[i] = m.Weight > 0 && eligible(i) && (!onlyOpen || !set.isClosed(i))
			set.shares[i] = 0
			if set.usable[i] {
				ok = true
				set.shares[i] = float64(m.Weight)
			}
		}
		if ok {
			break
		}
	}
	if ok && set.Route != nil {
		sides = set.Route.Divide(set.shares, set.usable, preferZone)
	}
	return sides, ok
}

func (set *Set) hasOpenMemberThatAccepts() bool {
	for i, m := range set.members {
		if m.Weight > 0 && m.accepts && !set.isClosed(i) {
			return true
		}
	}
	return false
}

func (set *Set) isClosed(i int) bool { return set.Route != nil && set.Route.Closed(i) }

// drawBy lays n sizes end to end, and returns the one at the fraction at of their total. Those
// that are not above zero are left out. It returns -1 if all are.
func drawBy(at float64, n int, size func(i int) float64) (drawn int) {
	var total float64
	for i := range n {
		total += max(0, size(i))
	}
	drawn, at = -1, at*total
	for i := 0; i < n && at >= 0; i++ {
		if size(i) > 0 {
			drawn, at = i, at-size(i)
		}
	}
	return drawn
}
