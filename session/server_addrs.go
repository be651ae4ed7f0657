package session

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"
)

// serverAddrs gives each address of one server's name its turn. A name may stand
// for a whole ensemble, and a member without a quorum still accepts connections.
type serverAddrs struct {
	last netip.Addr // the latest that accepted a connection
	// members is how many servers the name stood for at the latest lookup.
	members int
}

// lookupAddrs returns at least one address, sorted, or an error.
func lookupAddrs(ctx context.Context, resolver *net.Resolver, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	addrs, err := resolver.LookupNetIP(ctx, "ip", host)
	for i, addr := range addrs {
		addrs[i] = addr.Unmap()
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return slices.Compact(addrs), err
}

// inTurn takes the result of a lookup, and rotates it to start after the address
// that was used last. The first start is random, to spread clients over the servers.
func (a *serverAddrs) inTurn(sorted []netip.Addr) []netip.Addr {
	v4 := 0
	for _, addr := range sorted {
		if addr.Is4() {
			v4++
		}
	}
	a.members = max(v4, len(sorted)-v4) // one server may have an address of each family

	start := slices.Index(sorted, a.last) + 1
	if start == 0 {
		start = rand.IntN(a.members)
	}
	return slices.Concat(sorted[start:], sorted[:start])
}

// connectDelay is how long one address has before the next is tried beside it (RFC 8305).
const connectDelay = 250 * time.Millisecond

// connectFirst connects to the first of the addresses that accepts, and says which
// it was. If none does, the error is that of the first to fail.
func connectFirst(ctx context.Context, addrs []netip.Addr, port string) (net.Conn, netip.Addr, error) {
	type result struct {
		conn net.Conn
		addr netip.Addr
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan result)
	var (
		won      result
		firstErr error
	)
	for started, finished := 0, 0; finished < started || (won.conn == nil && started < len(addrs)); {
		var next <-chan time.Time
		if won.conn == nil && started < len(addrs) {
			go func(addr netip.Addr) {
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(addr.String(), port))
				results <- result{conn, addr, err}
			}(addrs[started])
			started++
			next = time.After(connectDelay)
		}
		select {
		case <-next:
		case r := <-results:
			finished++
			switch {
			case r.err != nil:
				firstErr = cmp.Or(firstErr, r.err)
			case won.conn != nil:
				r.conn.Close()
			default:
				won = r
				cancel()
			}
		}
	}
	if won.conn == nil {
		return nil, netip.Addr{}, firstErr
	}
	return won.conn, won.addr, nil
}
