package dnsserver

import (
	"log/slog"
	"math/bits"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// networkRefreshInterval is how long a change to the host's addresses may go unseen.
const networkRefreshInterval = 30 * time.Second

// hostNetworks lists this host's addresses, each with the length of its subnet.
type hostNetworks []netip.Prefix

func readHostNetworks() (hostNetworks, error) {
	addrs, err := net.InterfaceAddrs()
	var host hostNetworks
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil && !prefix.Addr().IsLoopback() {
			host = append(host, prefix)
		}
	}
	return host, err
}

func (h hostNetworks) has(addr netip.Addr) bool {
	return slices.ContainsFunc(h, func(p netip.Prefix) bool { return p.Addr() == addr })
}

// rank predicts how glibc's getaddrinfo on this host sorts an answer: higher
// ranks first, and equal ones as they came. That is rule 9 of RFC 3484, which
// prefers the address with the longest prefix in common with the caller's own.
func (h hostNetworks) rank(addr netip.Addr) int {
	// Without an IPv6 address on the host, glibc never learns the subnets.
	if !slices.ContainsFunc(h, func(p netip.Prefix) bool { return p.Addr().Is6() }) {
		return 0
	}
	if h.has(addr) {
		return addr.BitLen()
	}
	var subnet netip.Prefix
	rank := 0
	for _, own := range h {
		switch {
		case addr.Is6() && own.Addr().Is6(): // the rule holds beyond the subnet
			rank = max(rank, commonPrefix(addr, own.Addr()))
		case own.Contains(addr) && own.Bits() > subnet.Bits(): // the route that the kernel takes
			subnet, rank = own, commonPrefix(addr, own.Addr())
		}
	}
	return rank
}

// commonPrefix counts the leading bits that two addresses of one family share.
func commonPrefix(a, b netip.Addr) int {
	x, y := a.As16(), b.As16()
	shared := bits.LeadingZeros64(be.Uint64(x[:]) ^ be.Uint64(y[:]))
	if shared == 64 {
		shared += bits.LeadingZeros64(be.Uint64(x[8:]) ^ be.Uint64(y[8:]))
	}
	return shared - (128 - a.BitLen())
}

// addressRecords gives the address records of a selection, packed once for each
// snapshot and each state of the host's networks.
type addressRecords struct {
	ttl  uint32
	memo atomic.Pointer[catalog.Memo[*addressSets]]

	// These belong to the goroutine that calls refreshNetworks.
	host       hostNetworks
	readFailed bool
}

func newAddressRecords(ttl uint32) *addressRecords {
	b := &addressRecords{ttl: ttl}
	b.rankFor(nil)
	return b
}

func (b *addressRecords) of(s *catalog.Selection) *addressSets { return b.memo.Load().For(s) }

func (b *addressRecords) rankFor(host hostNetworks) {
	b.host = host
	b.memo.Store(&catalog.Memo[*addressSets]{
		Build: func(s *catalog.Selection) *addressSets { return packAddresses(s, host, b.ttl) },
	})
}

// refreshNetworks brings the ranks in line with the host's networks.
func (b *addressRecords) refreshNetworks(log *slog.Logger) {
	host, err := readHostNetworks()
	if err != nil && !b.readFailed {
		log.Warn("cannot list this host's addresses, so glibc callers may favour the nearest instance", "error", err)
	}
	b.readFailed = err != nil
	if err == nil && !slices.Equal(host, b.host) {
		b.rankFor(host)
	}
}
