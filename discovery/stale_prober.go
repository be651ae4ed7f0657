package discovery

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zksidecar/zksidecar/base/tcpprobe"
)

const (
	probesAtOnce = 32
	// probeSpacing keeps a fleet from flooding a large service during an outage:
	// a sidecar makes at most 100 probes a second to one service.
	probeSpacing = 10 * time.Millisecond
)

// staleProber finds the stale and held peers that have taken no connection for a session timeout,
// while others did. One that is found stays out even if its address answers again, because by then
// the address may belong to something else.
type staleProber struct {
	failingSince map[netip.AddrPort]time.Time
	found        map[netip.AddrPort]bool
}

func newStaleProber() staleProber {
	return staleProber{failingSince: map[netip.AddrPort]time.Time{}, found: map[netip.AddrPort]bool{}}
}

// probeRound maps each address that was probed to whether it took a connection.
type probeRound map[netip.AddrPort]bool

// observe takes in a round. anyListed says that other peers are known to be live.
func (p *staleProber) observe(round probeRound, anyListed bool, timeout time.Duration, now time.Time) {
	anyAlive := anyListed
	for _, alive := range round {
		anyAlive = anyAlive || alive
	}
	if !anyAlive {
		// All would leave, and the likelier cause is our own network.
		clear(p.failingSince)
		return
	}
	for addr, alive := range round {
		since, failing := p.failingSince[addr]
		switch {
		case alive:
			delete(p.failingSince, addr)
		case !failing:
			p.failingSince[addr] = now
		case now.Sub(since) >= timeout:
			p.found[addr] = true
		}
	}
}

// keepOnly forgets every address that is no longer stale or held.
func (p *staleProber) keepOnly(unconfirmed map[netip.AddrPort]bool) {
	maps.DeleteFunc(p.failingSince, func(addr netip.AddrPort, _ time.Time) bool { return !unconfirmed[addr] })
	maps.DeleteFunc(p.found, func(addr netip.AddrPort, _ bool) bool { return !unconfirmed[addr] })
}

// isSilence reports whether a probe was sent and nobody answered, as at the address of a container
// that has gone. Any other failure is this host's own, such as a lack of routes, ports or memory.
func isSilence(err error) bool {
	return os.IsTimeout(err) || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.EHOSTDOWN)
}

// probeRounds runs one call of probe at a time.
type probeRounds struct {
	closed  chan<- netip.AddrPort
	running sync.WaitGroup
	// The rest is zero unless a round is under way.
	size   int
	done   chan probeRound
	cancel context.CancelFunc
}

// follow starts a round if one is needed. It gives up one that has mostly become needless, or else
// every caller would still probe every instance after a change of ZooKeeper's leader.
func (r *probeRounds) follow(ctx context.Context, addrs []netip.AddrPort, sessionTimeout time.Duration) {
	if 2*len(addrs) < r.size {
		r.end()
	}
	if len(addrs) == 0 || r.size > 0 {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan probeRound, 1)
	r.size, r.done, r.cancel = len(addrs), done, cancel
	r.running.Go(func() {
		done <- probe(ctx, addrs, sessionTimeout, func(addr netip.AddrPort) {
			select {
			case r.closed <- addr:
			case <-ctx.Done():
			}
		})
	})
}

func (r *probeRounds) end() {
	r.cancel()
	r.size, r.done, r.cancel = 0, nil, nil
}

// probe pauses, and then tries each address once. It calls closed, from any goroutine, for each port
// that is closed. If none of several answers at all, the likelier cause is our own network.
func probe(ctx context.Context, addrs []netip.AddrPort, sessionTimeout time.Duration, closed func(netip.AddrPort)) probeRound {
	select {
	case <-ctx.Done():
		return nil
	case <-time.After(max(sessionTimeout/10, time.Duration(len(addrs))*probeSpacing)):
	}
	alive := make([]bool, len(addrs))
	silent := make([]bool, len(addrs))
	var probes errgroup.Group
	probes.SetLimit(probesAtOnce)
	for i, addr := range addrs {
		probes.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, sessionTimeout/5)
			defer cancel()
			_, err := tcpprobe.Probe(ctx, nil, addr.String())
			// Running out of descriptors says nothing about the peer.
			alive[i] = err == nil || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
			if errors.Is(err, syscall.ECONNREFUSED) {
				closed(addr)
			} else {
				silent[i] = isSilence(err)
			}
			return nil
		})
	}
	_ = probes.Wait() // no probe returns an error
	round := make(probeRound, len(addrs))
	for i, addr := range addrs {
		round[addr] = alive[i]
		if silent[i] && (len(addrs) == 1 || slices.Contains(silent, false)) {
			closed(addr)
		}
	}
	return round
}
