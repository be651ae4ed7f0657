package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/internal/handover"
	"github.com/zksidecar/zksidecar/internal/hostservice"
	"github.com/zksidecar/zksidecar/internal/state"
	"github.com/zksidecar/zksidecar/registry/registrar"
)

const (
	// connectTimeout bounds the wait for a session, which is otherwise one session timeout.
	// By then the old process has noticed any outage. If it is in one, outageTimeout applies.
	connectTimeout = 20 * time.Second
	outageTimeout  = 500 * time.Millisecond
	// readTimeout bounds the first read of the followed services.
	readTimeout = 10 * time.Second
	// registerTimeout is how long commands are held back for the nodes to change hands.
	registerTimeout = 3 * time.Second
)

// receiveOffer takes the old process's sockets.
func (s *Sidecar) receiveOffer() (err error) {
	if s.offer, err = s.opts.Predecessor.ReceiveOffer(&s.sockets); err != nil {
		return err
	}
	if s.path = s.offer.Path; s.cfg.File != "" && s.cfg.FileBlank && !s.offer.FileBlank {
		return errBlankFile(s.cfg.File)
	}
	return nil
}

// takeOver starts the parts of a process that replaces another. After an error it has
// accepted nothing.
func (s *Sidecar) takeOver() error {
	old := s.opts.Predecessor
	if err := s.getReady(); err != nil {
		return err
	}
	commit, err := handover.Receive[handover.Commit](old)
	if err != nil {
		return err
	}
	origins := s.restoreServices(commit)
	if s.client.Current() != nil {
		ctx, cancel := context.WithTimeout(s.lifetime, registerTimeout)
		defer cancel()
		awaitTrue(ctx, func() (settled bool) {
			settled, err = s.servicesSettled(func(h *hostService) bool { return h.Continues(origins[h]) })
			return settled || err != nil
		})
		if err != nil {
			return err
		}
	}
	s.moveHostFlag(state.HostFlag{Dir: commit.StateDir, Admin: commit.Admin})
	for h, origin := range origins {
		h.MoveMaintenance(origin, commit.StateDir)
	}
	s.predecessorWaits.Store(true)
	s.startServers()
	_ = handover.Send(old, handover.Serving{Admin: s.listeners().Admin}) // if it has just died, we serve all the same
	s.running.Go(s.reportSettled)
	return nil
}

// getReady connects, reads the followed services, and tells the old process.
func (s *Sidecar) getReady() error {
	offer, timeout := s.offer, outageTimeout
	if s.offer = (handover.Offer{}); offer.Connected {
		timeout = min(s.cfg.Session.Timeout, connectTimeout)
	}
	connecting, cancel := context.WithTimeout(s.lifetime, timeout)
	defer cancel()
	var ready handover.Ready
	if _, err := s.client.Session(connecting); err != nil {
		ready.Unreachable = err.Error()
	}
	s.tracker.Inherit(offer.Peers)
	s.startDiscovery()
	reading, cancel := context.WithTimeout(s.lifetime, readTimeout)
	defer cancel()
	if err := s.tracker.AwaitKnown(reading, offer.Peers); err != nil {
		return err
	}
	return handover.Send(s.opts.Predecessor, ready)
}

// restoreServices starts the host services, and returns the state that each went on from.
func (s *Sidecar) restoreServices(commit handover.Commit) map[*hostService]hostservice.State {
	s.maintenance, s.drainedAll, s.predecessors = commit.Maintenance, commit.DrainedAll, commit.Draining
	drained := s.drainedAll && !slices.ContainsFunc(commit.Services, func(old hostservice.State) bool { return !old.Drained })
	origins, left := map[*hostService]hostservice.State{}, slices.Clone(commit.Services)
	for _, cfg := range s.cfg.Services {
		h := s.newHostService(cfg)
		s.hostServices = append(s.hostServices, h)
		if i := slices.IndexFunc(left, h.Continues); i >= 0 {
			origins[h] = left[i]
			left = slices.Delete(left, i, i+1)
		}
	}
	for _, h := range s.hostServices {
		origin, continued := origins[h]
		if i := slices.IndexFunc(left, func(old hostservice.State) bool { return old.Name == h.Name() }); i >= 0 && !continued {
			origin, origins[h], h.listedElsewhere = left[i], left[i], len(left[i].Nodes) > 0
		}
		if origin.Name != "" {
			h.Restore(origin)
		}
		if !continued {
			if s.inheritMaintenance(h); drained {
				h.Drain()
			}
		}
		s.runService(h)
	}
	return origins
}

// servicesSettled is Service.Settled for all that count.
func (s *Sidecar) servicesSettled(counts func(*hostService) bool) (all bool, refusal error) {
	all = true
	for _, h := range s.services() {
		if settled, err := h.Settled(); !settled && counts(h) {
			if all = false; err != nil {
				refusal = cmp.Or(refusal, fmt.Errorf("it cannot register %s: %w", h.Name(), err))
			}
		}
	}
	return all, refusal
}

// reportSettled tells the old process when its nodes are no longer needed. If this one is
// replaced before that, as it may be in an outage, the next decides.
func (s *Sidecar) reportSettled() {
	old := s.opts.Predecessor
	defer func() {
		s.predecessorTold = time.Now()
		s.predecessorWaits.Store(false)
	}()
	defer old.Close()
	ctx, cancel := context.WithCancel(s.lifetime)
	defer cancel()
	s.running.Go(func() {
		old.AwaitClose()
		cancel()
	})
	if !awaitTrue(ctx, func() bool {
		settled, _ := s.servicesSettled(func(*hostService) bool { return true })
		if next := s.successor.Load(); next != nil && !settled {
			return next.isSettled.Load()
		}
		return settled
	}) {
		return
	}
	var settled handover.Settled
	for _, h := range s.services() {
		settled.Services = append(settled.Services, handover.Registration{Name: h.Name(), Addr: h.State().Addr})
	}
	_ = handover.Send(old, settled) // fails only if it has exited
}

// awaitRemoved is AwaitConfirmed for a service that is to be unlisted. It also covers the
// node that the old process keeps while an upgrade moves the service to another address.
func (s *Sidecar) awaitRemoved(ctx context.Context, h *hostService) (registrar.Status, error) {
	registration, err := h.AwaitConfirmed(ctx)
	if err != nil || !h.listedElsewhere {
		return registration, err
	}
	if !awaitTrue(ctx, func() bool { return !s.predecessorWaits.Load() }) {
		return registration, errors.New("the process before the upgrade still lists its earlier address")
	}
	if s.predecessorTold.After(registration.Removed) {
		registration.Removed = s.predecessorTold
	}
	return registration, nil
}
