package hostservice

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
)

// peers is the service as its callers see it. It is followed only while the other instances decide
// whether this one gets traffic: when it has failed and may be a last resort, and when a split gives
// some instances nothing.
type peers struct {
	// changed tells followPeers to decide again.
	changed chan struct{}
	// splitHasZero says that a side of the policy's split has 0%.
	splitHasZero atomic.Bool
	// catalog is nil while the service is not followed.
	catalog atomic.Pointer[catalog.Catalog]
}

func (p *peers) reconsider() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *peers) snapshot(name string) *catalog.Snapshot {
	if services := p.catalog.Load(); services != nil {
		return services.Snapshot(name)
	}
	return nil
}

func (s *Service) notePolicy(lacksTLS bool, policy registry.Policy) {
	s.lacksTLS.Store(lacksTLS)
	hasZero, rest := false, 100.0
	for _, share := range policy.Split {
		hasZero = hasZero || share.Percent == 0
		rest -= share.Percent
	}
	s.peers.splitHasZero.Store(hasZero || rest < 0.005) // a percentage has two decimals
	s.peers.reconsider()
}

func (s *Service) needsPeers() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	mayBeLastResort := !s.cfg.Exclusive && registry.Instance{Protocol: s.cfg.Protocol}.SpeaksHTTP()
	return s.peers.splitHasZero.Load() || mayBeLastResort && s.state.cause() == registry.CauseFailed
}

// followPeers runs until ctx ends.
func (s *Service) followPeers(ctx context.Context) {
	await := func(needed bool) {
		for s.needsPeers() != needed && ctx.Err() == nil {
			select {
			case <-s.peers.changed:
			case <-ctx.Done():
			}
		}
	}
	for await(true); ctx.Err() == nil; await(true) {
		following, stop := context.WithCancel(ctx)
		var running sync.WaitGroup
		running.Go(func() { s.opts.FollowPeers(following, s.name, s.peers.catalog.Store) })
		await(false)
		stop()
		running.Wait()
		s.peers.catalog.Store(nil)
	}
}

// summaryFromPeers is empty unless callers treat the service otherwise than its own state suggests.
// snap may be nil.
func summaryFromPeers(h api.HostService, cause string, snap *catalog.Snapshot) string {
	if snap == nil || snap.Stale() {
		return ""
	}
	isOwn := func(e *catalog.Endpoint) bool { return e.Host == h.Address.Host() && e.Port == h.Address.Port() }
	mayServe := h.Cause == registry.CauseFailed && !slices.ContainsFunc(h.Checks, func(r healthcheck.Result) bool { return r.PortClosed })
	if lastResort := snap.LastResort(); lastResort != nil && mayServe && slices.ContainsFunc(lastResort.Endpoints, isOwn) {
		if snap.FallsBack() {
			return fmt.Sprintf("%s is not getting traffic, unless its fallback has no HTTP instance either: %s.", h.Name, cause)
		}
		return fmt.Sprintf("%s is still getting HTTP requests, as a last resort: %s, and no instance is registered.", h.Name, cause)
	}
	plain := snap.Plain()
	if i := slices.IndexFunc(plain.Endpoints, isOwn); i >= 0 && h.Cause == "" && plain.Route != nil && plain.Route.Closed(i) {
		return fmt.Sprintf("%s is not getting traffic, unless a caller selects it: it is registered at %s, and the policy's split gives it 0%%.", h.Name, h.Address)
	}
	return ""
}
