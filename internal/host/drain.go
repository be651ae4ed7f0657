package host

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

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

// Await returns when ZooKeeper has confirmed the removals, and the drain delay has passed.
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
		if err := cmp.Or(err, registration.Problem); err != nil {
			return api.Errorf(http.StatusServiceUnavailable, "%s may still get traffic, because its removal is not confirmed: %v", s.Name(), err)
		}
		removed[i] = registration.Removed
	}
	for i, s := range d.services {
		h.awaitDrainDelay(ctx, s, removed[i])
	}
	if ctx.Err() != nil {
		return api.Errorf(http.StatusServiceUnavailable, "the sidecar stopped before the drain delay had passed")
	}
	for _, s := range d.services {
		if !s.State().Drained {
			return api.Errorf(http.StatusConflict, "%s may get traffic again, because its drain has already been ended", s.Name())
		}
	}
	return nil
}

// Stop deregisters every service permanently, until ctx ends. It then waits for the drain delay,
// until delaying ends. Without ZooKeeper it tries for the drain delay, which is then spent.
func (h *Host) Stop(ctx, delaying context.Context) {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for _, s := range h.all() {
		s.Stop()
		if h.opts.Client.Status().Sessions == 0 {
			continue
		}
		stopping.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, max(h.drainDelay(s), time.Second))
			defer cancel()
			registration, err := h.awaitRemoved(ctx, s)
			if err != nil {
				s.log.Warn("could not deregister; the node goes with the session", "cause", err)
				return
			}
			h.awaitDrainDelay(delaying, s, registration.Removed)
		})
	}
}

// awaitRemoved is AwaitConfirmed for a service that is to be unlisted. It also covers the
// node that the old process keeps while an upgrade moves the service to another address.
func (h *Host) awaitRemoved(ctx context.Context, s *service) (registrar.Status, error) {
	h.mu.Lock()
	moved := slices.Contains(h.moved, s.Name())
	h.mu.Unlock()
	registration, err := s.AwaitConfirmed(ctx)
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
	select {
	case <-time.After(left):
	case <-ctx.Done():
	}
}
