package sidecar

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/internal/handover"
)

// An upgrade may add or remove ensembles, or make another the home. What the old process knows of
// each goes to the one that has the same servers and roots.

// peersOf leaves out the instances that another ensemble has taken out, which the new process could not know.
func (s *Sidecar) peersOf(e *ensemble) discovery.Knowledge {
	known := e.tracker.Knowledge()
	for i := range known.Services {
		service := &known.Services[i]
		if snap := s.catalog.Snapshot(service.Name); snap != nil {
			isWithdrawn := func(p discovery.Peer) bool { return snap.Withdrawn[netip.AddrPortFrom(p.Addr, p.Port)] }
			service.Listed = slices.DeleteFunc(service.Listed, isWithdrawn)
			service.Held = slices.DeleteFunc(service.Held, isWithdrawn)
		}
	}
	return known
}

func (s *Sidecar) offerFurther() (list []handover.Ensemble) {
	for _, e := range s.ensembles.list()[1:] {
		list = append(list, handover.Ensemble{Registry: e.Registry, Connected: e.isConnected(), Peers: s.peersOf(e)})
	}
	return list
}

// offeredTo finds what an ensemble goes on from. The home takes the old home's if no other does.
func (s *Sidecar) offeredTo(e *ensemble, offered []handover.Ensemble) (from handover.Ensemble, found bool) {
	if i := slices.IndexFunc(offered, func(o handover.Ensemble) bool { return o.Registry == e.Registry }); i >= 0 {
		return offered[i], true
	}
	if e == s.ensembles.home() && s.ensembles.withRegistry(offered[0].Registry) == nil {
		return offered[0], true
	}
	return from, false
}

// inheritEnsembles connects to each, and starts its tracker from what was offered. unreachable
// is why the home has no session. It fails if a further ensemble of the old process is lost.
func (s *Sidecar) inheritEnsembles(offered []handover.Ensemble) (unreachable, err error) {
	list := s.ensembles.list()
	failures, lost := make([]error, len(list)), make([]error, len(list))
	var connecting sync.WaitGroup
	for i, e := range list {
		from, found := s.offeredTo(e, offered)
		timeout := outageTimeout
		if from.Connected || i == 0 && !found {
			timeout = min(e.cfg.Session.Timeout, connectTimeout)
		} else if !found {
			timeout = catchUpTimeout
		}
		connecting.Go(func() {
			ctx, cancel := context.WithTimeout(s.life.ctx, timeout)
			defer cancel()
			_, failures[i] = e.Client.Session(ctx)
			if from.Connected && (i > 0 || from.Registry != offered[0].Registry) {
				lost[i] = failures[i]
			}
			e.tracker.Inherit(from.Peers)
		})
	}
	connecting.Wait()
	if err := cmp.Or(lost...); err != nil {
		return nil, fmt.Errorf("it would lose an ensemble: %w", err)
	}
	s.startDiscovery()
	for _, e := range list {
		if from, _ := s.offeredTo(e, offered); !e.cfg.Unread {
			reading, cancel := context.WithTimeout(s.life.ctx, readTimeout+time.Duration(len(from.Peers.Services))*readTimePerService)
			err = cmp.Or(err, e.tracker.AwaitKnown(reading, from.Peers))
			cancel()
		}
	}
	return failures[0], err
}
