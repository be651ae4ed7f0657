package dnsserver

import (
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/base/wait"
)

// loopRecheckInterval is how often an upstream that loops is tested again.
const loopRecheckInterval = 10 * time.Second

var errLoop = errors.New("the question has come back from an upstream")

// loopProbe is a question that only we ask. If it arrives here, its upstream has sent it back.
type loopProbe struct {
	name     string
	returned atomic.Bool
}

// findLoops tests each new upstream until ctx ends. One that passes other names back to
// us gets no queries, since each would wait for itself until it times out. Docker's resolver
// does that with `--dns 127.0.0.1`, and goes on to its next server once we fail.
func (f *forwarder) findLoops(ctx context.Context) {
	tested := map[*upstream]time.Time{}
	for running := true; running; running = wait.Sleep(ctx, resolvConfInterval) {
		now := map[*upstream]time.Time{}
		for _, u := range f.upstreams.current() {
			now[u] = tested[u]
			if now[u].IsZero() || u.loops.Load() && time.Since(now[u]) > loopRecheckInterval {
				u.noteLoop(f.comesBack(ctx, u.addr))
				now[u] = time.Now()
			}
		}
		tested = now
	}
}

func (f *forwarder) comesBack(ctx context.Context, addr netip.AddrPort) bool {
	probe := &loopProbe{name: strings.ToLower(rand.Text()) + ".invalid"}
	f.probe.Store(probe)
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	packet, _ := new(dns.Msg).SetQuestion(probe.name+".", dns.TypeA).Pack() // the name is valid
	q, _ := unpackQuery(packet)
	_, _ = roundTrip(ctx, addr, q, false) // only the question's path matters
	return probe.returned.Load()
}

// isProbe reports whether q is our own probe, and then notes that it has come back.
func (f *forwarder) isProbe(q *query) bool {
	probe := f.probe.Load()
	if probe == nil || !strings.EqualFold(strings.TrimSuffix(q.name, "."), probe.name) {
		return false
	}
	probe.returned.Store(true)
	return true
}

func (u *upstream) noteLoop(loops bool) {
	switch before := u.loops.Swap(loops); {
	case loops && !before:
		u.log.Warn("DNS upstream forwards back to this sidecar, so it is not asked; zksidecar doctor names the cure", "upstream", u.addr)
	case before && !loops:
		u.log.Info("DNS upstream no longer forwards back to this sidecar", "upstream", u.addr)
	}
}

// LoopingUpstreams lists those of Upstreams that are not asked, because they pass queries back to this server.
func (s *Server) LoopingUpstreams() []netip.AddrPort {
	list := slices.Clone(s.forwarder.upstreams.current())
	return slices.DeleteFunc(list, func(u *upstream) bool { return !u.loops.Load() }).addrs()
}
