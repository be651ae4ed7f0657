package pick

import (
	"encoding/binary"
	"math"
	"net/netip"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// stickyOutlierTime is how long sticky clients stay with an outlier. A good answer to any of
// them within this time ends the verdict.
const stickyOutlierTime = 5 * time.Second

// keepsClients reports whether sticky clients should go to the member. Moving them costs their
// sessions, so neither a backlog nor a first ejection, which one lost request causes, is enough.
func (set *Set) keepsClients(m Member, now time.Time, req Request) bool {
	if req.Excluded[m.Instance] || m.ejection.moves(req.Client, now) {
		return false
	}
	return !set.passesOver(m, now, req) || m.outlier.cause == None || now.Sub(m.outlier.marked) < stickyOutlierTime
}

// HasCookie reports whether the cookie names a member.
func (set *Set) HasCookie(cookie uint64) bool {
	_, has := set.byCookie[cookie]
	return has
}

// splitMovesClients reports whether the member is on a side of 0%, and another side can be
// reached. While none can, its clients would be drawn anew on its own side for each request.
func (set *Set) splitMovesClients(member int, now time.Time, req Request) bool {
	if !set.isClosed(member) {
		return false
	}
	for i, m := range set.members {
		if m.Weight > 0 && !set.isClosed(i) && acceptsRequests(m, now, req) {
			return true
		}
	}
	return false
}

// drawByKey is a weighted rendezvous hash: each member gets a score from its address and the
// key, and the best wins. So a member that comes or goes changes no other's score.
//
// Every sidecar must choose alike, so the hashes here must be the same in every release.
func (set *Set) drawByKey(now time.Time, req Request) int {
	sides, ok := set.divide(req, now, true, func(m Member) bool { return set.keepsClients(m, now, req) })
	if !ok {
		return -1
	}
	side := 0
	if set.Route != nil {
		side = sideByKey(req.Key, set.Route.Percents(), &sides)
	}
	drawn, best := -1, 0.0
	for i, m := range set.members {
		if set.shares[i] > 0 && (set.Route == nil || set.Route.Side(i) == side) {
			if score := set.shares[i] / -math.Log(fraction(req.Key^hashAddr(m.Addr))); score > best {
				drawn, best = i, score
			}
		}
	}
	return drawn
}

// sideByKey gives each key a fixed place among the policy's percentages, so that a canary that
// grows keeps its clients. A key moves only if its side now has less than the policy asks for,
// and then to a side that has more.
func sideByKey(key uint64, percents []float64, sides *catalog.SideShares) int {
	side := drawBy(fraction(key+1), len(percents), func(i int) float64 { return percents[i] })
	if fraction(key+2)*percents[side] < 100*sides[side] {
		return side
	}
	if other := drawBy(fraction(key+3), len(percents), func(i int) float64 { return 100*sides[i] - percents[i] }); other >= 0 {
		return other
	}
	return side // it lacked only a rounding error
}

// HashKey adds text to a Request.Key, which starts at zero.
func HashKey(key uint64, text string) uint64 {
	for i := range len(text) {
		key = mix(key + uint64(text[i]) + 1)
	}
	return key
}

func hashAddr(addr netip.AddrPort) uint64 {
	ip := addr.Addr().As16()
	return mix(mix(mix(binary.BigEndian.Uint64(ip[:8]))+binary.BigEndian.Uint64(ip[8:])) + uint64(addr.Port()))
}

// fraction hashes x to a number between 0 and 1, and is never either.
func fraction(x uint64) float64 { return (float64(mix(x)>>12) + 0.5) / (1 << 52) }

// mix is the last step of the SplitMix64 generator. Each bit of the result depends on all of x.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
