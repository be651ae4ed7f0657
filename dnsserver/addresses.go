package dnsserver

import (
	"cmp"
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// addressSets are the A and the AAAA records of one selection.
type addressSets struct{ v4, v6 addressSet }

// addressSet is the packed records of one family, with each address once.
type addressSet struct {
	records     []byte // highest rank first
	size, count int    // of the records
	// draw holds the instances that may come first. It is nil for an "all" name.
	draw *catalog.Selection
	// places has an entry for each of draw's endpoints.
	places []place
}

// place locates an instance's record. Those from firstEqual on rank no higher.
type place struct{ index, firstEqual int32 }

func packAddresses(s *catalog.Selection, host hostNetworks, ttl uint32) *addressSets {
	listed := listedAddresses(s)
	family := func(v4 bool) addressSet {
		return packFamily(s, host, ttl, func(e *catalog.Endpoint) bool {
			return addrOf(e).Is4() == v4 && listed[e.Addr]
		})
	}
	return &addressSets{v4: family(true), v6: family(false)}
}

// listedAddresses gives the instances that an answer may hold. Those that cannot be drawn are
// left out, because some clients use all addresses in turn. But other zones are listed behind a
// single address, so that a client has a fallback if that one crashes.
func listedAddresses(s *catalog.Selection) map[netip.AddrPort]bool {
	listed, hosts := map[netip.AddrPort]bool{}, map[netip.Addr]bool{}
	for i, e := range s.Endpoints {
		if s.All || s.Drawable(i) {
			listed[e.Addr], hosts[addrOf(e)] = true, true
		}
	}
	for i, e := range s.Endpoints {
		if len(hosts) == 1 && s.Route != nil && e.Weight > 0 && !s.Route.Closed(i) {
			listed[e.Addr] = true
		}
	}
	return listed
}

func packFamily(s *catalog.Selection, host hostNetworks, ttl uint32, belongs func(*catalog.Endpoint) bool) addressSet {
	if slices.ContainsFunc(s.Endpoints, func(e *catalog.Endpoint) bool { return !belongs(e) }) {
		s = s.Filter(belongs)
	}
	type ranked struct {
		addr           netip.Addr
		rank, endpoint int
	}
	order := make([]ranked, len(s.Endpoints))
	for i, e := range s.Endpoints {
		order[i] = ranked{addrOf(e), host.rank(addrOf(e)), i}
	}
	slices.SortFunc(order, func(a, b ranked) int { return cmp.Or(b.rank-a.rank, a.addr.Compare(b.addr)) })

	set := addressSet{places: make([]place, len(order))}
	firstEqual := 0
	for i, entry := range order {
		if i > 0 && entry.rank != order[i-1].rank {
			firstEqual = set.count
		}
		if i == 0 || entry.addr != order[i-1].addr {
			set.records = appendAddress(be.AppendUint16(set.records, toQuestion), entry.addr, ttl)
			set.count++
		}
		set.places[entry.endpoint] = place{int32(set.count - 1), int32(firstEqual)}
	}
	set.size = len(set.records) / max(1, set.count)
	if !s.All {
		set.draw = s
	}
	return set
}

func addrOf(e *catalog.Endpoint) netip.Addr { return e.Addr.Addr().Unmap().WithZone("") }

func (a *addressSet) write(r *reply) {
	if a.count == 0 {
		return
	}
	if a.draw == nil {
		a.writeRotated(r, a.records, nil)
		if r.answers < a.count {
			r.flags |= flagTruncated
		}
		return
	}
	drawn := a.places[a.draw.Draw()]
	start, end := int(drawn.index)*a.size, int(drawn.index+1)*a.size
	r.buf = append(r.buf, a.records[start:end]...)
	r.answers++
	// A fallback of a higher rank would be sorted in front of the drawn address.
	a.writeRotated(r, a.records[int(drawn.firstEqual)*a.size:start], a.records[end:])
}

// writeRotated adds as many as fit of two runs of records, taken as one ring. It
// starts at random, so that no instance is always second or always left out.
func (a *addressSet) writeRotated(r *reply, first, second []byte) {
	count := (len(first) + len(second)) / a.size
	if count == 0 {
		return
	}
	start := rand.IntN(count) * a.size
	if start >= len(first) {
		first, second, start = second, first, start-len(first)
	}
	count = min(count, r.room()/a.size)
	r.answers += count
	left := count * a.size
	for _, run := range [...][]byte{first[start:], second, first[:start]} {
		run = run[:min(len(run), left)]
		r.buf = append(r.buf, run...)
		left -= len(run)
	}
}
