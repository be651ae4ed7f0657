package host

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/base/wait"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry/registrar"
)

// ErrInterrupted means that a reload or an upgrade stopped a service while it was being drained.
var ErrInterrupted = errors.New("the service was stopped before its removal was confirmed")

// Draining is a drain that has begun.
type Draining struct {
	host     *Host
	services []*service
}

// Await returns when ZooKeeper has confirmed the removals, and the drain delay has passed. It
// fails if another sidecar keeps an address registered.
func (d Draining) Await(ctx context.Context) error {
	h := d.host
	confirming, cancel := context.WithTimeout(ctx, h.opts.Client.Status().Timeout)
	defer cancel()
	removed := make([]time.Time, len(d.services))
	for i, s := range d.services {
		keepWaiting := context.AfterFunc(s.lifetime, cancel)
		registration, err := h.awaitRemoved(confirming, s)
		keepWaiting()
		if err != nil && s.lifetime.Err() != nil && h.lifetime.Err() == nil {
			return ErrInterrupted
		}
		if errors.Is(registration.Problem, registrar.ErrConflict) {
			registration.Problem = nil // awaitAbsent reads whether that still holds
		}
		if err := cmp.Or(err, registration.Problem); err != nil {
			return api.Errorf(http.StatusServiceUnavailable, "%s may still get traffic, because its removal is not confirmed: %v", s.Name(), err)
		}
		removed[i] = registration.Removed
	}
	kept := make([]error, len(d.services))
	var waiting sync.WaitGroup
	for i, s := range d.services {
		waiting.Go(func() { kept[i] = h.awaitAbsent(ctx, s, removed[i]) })
	}
	waiting.Wait()
	if ctx.Err() != nil {
		return api.Errorf(http.StatusServiceUnavailable, "the sidecar stopped before the drain delay had passed")
	}
	for _, s := range d.services {
		if !s.State().Drained {
			return api.Errorf(http.StatusConflict, "%s may get traffic again, because its drain has already been ended", s.Name())
		}
	}
	return cmp.Or(kept...)
}

// awaitAbsent waits until a service's address has been out of the registry for the drain delay.
// Other sidecars get that long to remove it too, as they do when all are drained together.
func (h *Host) awaitAbsent(ctx context.Context, s *service, removed time.Time) error {
	external := s.Config().External.IsValid()
	before := h.presence(ctx, s, registrar.Absent)
	if before != registrar.Absent || external {
		removed = time.Now() // our own removal may not have been the last
	}
	h.awaitDrainDelay(ctx, s, removed)
	after := h.presence(ctx, s, before)
	if external && after == registrar.Listed {
		before, after = after, h.awaitExpiry(ctx, s)
	}
	if before != registrar.Absent && after == registrar.Absent {
		h.awaitDrainDelay(ctx, s, time.Now())
		after = h.presence(ctx, s, after)
	}
	addr := s.State().Addr
	switch after {
	case registrar.Absent:
		return nil
	case registrar.Vouched:
		return api.Errorf(http.StatusConflict, "%s is drained here, but is still registered at %s, because another sidecar vouches for it; "+
			"before you stop it, drain it there too, or run `zksidecar disable %s %s`", s.Name(), addr, s.Name(), addr)
	default:
		return api.Errorf(http.StatusConflict, "%s is drained here, but is still registered at %s, because another sidecar registers the same address, "+
			"or the service does so itself; before you stop it, drain or stop that sidecar", s.Name(), addr)
	}
}

// awaitExpiry waits for the node of an external address that no sidecar vouches for. Such a node is
// that of a sidecar that has died, as ours may have before a restart, and goes with its session.
func (h *Host) awaitExpiry(ctx context.Context, s *service) registrar.Presence {
	timeout := h.opts.Client.Status().Timeout
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	s.log.Info("waiting for the node of another session to expire")
	now := registrar.Listed
	for now == registrar.Listed && wait.Sleep(ctx, timeout/20) {
		now = h.presence(ctx, s, now)
	}
	return now
}

// presence reads what keeps a service's address in any of its ensembles. Without an answer it gives at least last.
func (h *Host) presence(ctx context.Context, s *service, last registrar.Presence) (strongest registrar.Presence) {
	for _, e := range s.Ensembles() {
		now := last
		if zk := e.Client.Current(); zk != nil {
			ctx, cancel := context.WithTimeout(ctx, zk.Timeout())
			if read, err := registrar.ReadPresence(ctx, zk, e.Layout, s.Name(), s.State().Addr); err == nil {
				now = read
			}
			cancel()
		}
		strongest = max(strongest, now)
	}
	return strongest
}

// awaitRemoved is AwaitAllConfirmed for a service that is to be unlisted. It also covers the
// node that the old process keeps while an upgrade moves the service to another address.
func (h *Host) awaitRemoved(ctx context.Context, s *service) (registrar.Status, error) {
	h.mu.Lock()
	moved := slices.Contains(h.moved, s.Name())
	h.mu.Unlock()
	registration, err := s.AwaitAllConfirmed(ctx)
	if err != nil || !moved {
		return registration, err
	}
	told, err := h.opts.AwaitPredecessor(ctx)
	if told.After(registration.Removed) {
		registration.Removed = told
	}
	return registration, err
}

func (h *Host) drainDelay(s *service) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.settings.DrainDelay(s.Config())
}

// awaitDrainDelay waits for what is left of the delay after a removal.
func (h *Host) awaitDrainDelay(ctx context.Context, s *service, removed time.Time) {
	left := time.Until(removed.Add(h.drainDelay(s)))
	if left <= 0 || ctx.Err() != nil {
		return
	}
	s.log.Info("waiting for callers to notice the removal (--drain-delay)", "left", left.Round(100*time.Millisecond).String())
	wait.Sleep(ctx, left)
}
