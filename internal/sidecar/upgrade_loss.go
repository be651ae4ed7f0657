package sidecar

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/internal/handover"
)

// An upgrade must not lose instances that are in use, as it would with a mistyped chroot, root or
// ensemble. The new process reports those that it does not find. The old one refuses if it still
// lists any of them, so an instance that has really left meanwhile does not count.

// catchUpTimeout is how long either process gets to see what the other has already seen.
const catchUpTimeout = 2 * time.Second

// registries names those that the settings lead to.
func (s *Sidecar) registries() string {
	var all []string
	for _, e := range s.ensembles.list() {
		all = append(all, e.Registry)
	}
	return strings.Join(all, " and ")
}

func followedIn(list []*ensemble) (services []discovery.KnownService) {
	for _, e := range list {
		services = append(services, e.tracker.Knowledge().Services...)
	}
	return services
}

// instancesInUse gives the instances of the followed services, and the registered host services.
func (s *Sidecar) instancesInUse() handover.Instances {
	inUse := handover.ListedIn(followedIn(s.ensembles.list()))
	for _, h := range s.registered() {
		inUse.Add(h.Name, h.Addr.String())
	}
	return inUse
}

func (s *Sidecar) registered() (list []handover.Registration) {
	for _, h := range s.host.Status(s.sessionStatus()) {
		if len(h.Nodes) > 0 {
			list = append(list, handover.Registration{Name: h.Name, Addr: h.Address})
		}
	}
	return list
}

// findMissing is the new process's part, for one of the old one's ensembles. If we lack that, its
// instances may be in any of ours. It reads until ctx ends.
func (s *Sidecar) findMissing(ctx context.Context, offer handover.Ensemble) (missing handover.Instances) {
	same, list := s.ensembles.withRegistry(offer.Registry), slices.Clone(s.ensembles.list())
	if same != nil {
		list = []*ensemble{same}
	}
	list = slices.DeleteFunc(list, func(e *ensemble) bool { return !e.isConnected() })
	moved, connected := same == nil, len(list) > 0
	outage := !connected || !offer.Connected
	if offer.Registry == "" || (outage && !moved) {
		return nil // the old process would not use the answer, or an outage hides the same from both
	}
	wanted := handover.ListedIn(offer.Peers.Services)
	if moved {
		// The old process still has its nodes, so a registry that lacks them is another.
		for _, h := range offer.Registered {
			wanted.Add(h.Name, h.Addr.String())
		}
		for _, e := range list {
			wanted = wanted.Without(e.readNodes(ctx, offer.Registered))
		}
	}
	if !connected {
		return wanted
	}
	isStale := func(service discovery.KnownService) bool { return service.Stale }
	awaitTrue(ctx, func() bool { return !slices.ContainsFunc(followedIn(list), isStale) })
	catchingUp, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	awaitTrue(catchingUp, func() bool {
		found := handover.ListedIn(slices.DeleteFunc(followedIn(list), isStale))
		missing = wanted.Without(found)
		if !moved {
			// The same names can lead to another ensemble. But one instance more or less is a usual change.
			maps.DeleteFunc(missing, func(service string, _ map[string]bool) bool { return found[service] != nil })
		}
		return len(missing) == 0
	})
	return missing
}

// readNodes gives the instances that the services have, without following them.
func (e *ensemble) readNodes(ctx context.Context, services []handover.Registration) handover.Instances {
	found := handover.Instances{}
	survey := discovery.Survey{Session: e.Client.Current(), Layout: e.Layout}
	if survey.Session == nil {
		return found
	}
	for _, h := range services {
		facts, _, _ := survey.Read(ctx, h.Name) // what cannot be read is missing
		for _, node := range facts.Nodes {
			found.AddInstance(h.Name, node)
		}
	}
	return found
}

// checkLoss is the old process's part.
func (s *Sidecar) checkLoss(ctx context.Context, ready handover.Ready, force bool) error {
	lost := ready.Missing
	catchingUp, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	noneLost := len(lost) == 0 || awaitTrue(catchingUp, func() bool {
		gone := lost.Without(s.instancesInUse())
		lost = lost.Without(gone)
		return len(lost) == 0
	})
	switch {
	case noneLost:
		return nil
	case force:
		s.log.Warn("the new process does not find some instances; going on because the upgrade is forced", "instances", lost.String(), "registry", ready.Registry)
		return nil
	}
	where := ready.Registry
	if ready.Unreachable != "" {
		where += ", which it cannot reach"
	}
	return fmt.Errorf("it would lose instances that are in use: %s. It does not find them in %s, and the old process uses %s. "+
		"Correct --zk and the roots, or run `zksidecar upgrade --force` if you mean to move", lost, where, s.registries())
}
