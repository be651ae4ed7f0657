package host

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/hostservice"
	"github.com/zksidecar/zksidecar/internal/state"
)

// RegisterTimeout is how long commands are held back for nodes to change hands in an upgrade.
const RegisterTimeout = 3 * time.Second

// origin is a service of the settings before, which a wanted one may go on from.
type origin struct {
	hostservice.State
	flag state.Flag
	// running is nil if the service is paused, in this process or another.
	running *service
	// paused is nil unless it is paused in this process, whose session may then have its nodes.
	paused *service
}

// Apply makes the services match the settings. Each goes on from the one before it at the same
// address, or else takes the orders of one with its name, or else begins with the orders for all.
//
// wait returns when ZooKeeper has had time to remove the dropped services, and to confirm the
// nodes of paused ones. The next Apply may come before that.
func (h *Host) Apply(settings Settings) (wait func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.settings = settings
	if h.flag == nil {
		h.loadHostFlag()
	}
	h.noteRestarts()
	left := slices.DeleteFunc(h.origins(), func(old *origin) bool { return old.running != nil && old.running.dropped })
	if h.paused == nil {
		defer h.moveFlags()
	} else {
		h.services = nil
		h.paused = nil
	}

	same := make([]*origin, len(settings.Services))
	for i, cfg := range settings.Services {
		same[i] = find(left, func(old *origin) bool { return h.opts.SameNode(old.State, cfg) })
		left = without(left, same[i])
	}
	var added []*service
	var changes sync.WaitGroup
	for i, cfg := range settings.Services {
		switch old := same[i]; {
		case old == nil:
			added = append(added, h.add(cfg, movedFrom(left, cfg)))
		case old.running != nil:
			old.running.Reconfigure(cfg)
		default:
			s := h.add(cfg, old)
			if len(old.Nodes) > 0 && h.opts.Client.Current() != nil {
				changes.Go(func() { s.confirmWithin(RegisterTimeout) })
			}
		}
	}
	for _, old := range left {
		if old.paused != nil && old.Addr.IsValid() { // as a container that has stopped during a failed upgrade
			old.running = h.runToLeave(old.paused)
			h.services = append(h.services, old.running)
		}
		if old.running != nil {
			old.running.dropped = true
			changes.Go(func() { h.remove(old.running, added) })
		}
	}
	h.running.Go(changes.Wait)
	h.changing.Go(changes.Wait)
	return changes.Wait
}

// movedFrom finds the service whose orders cfg takes, although its address is another.
func movedFrom(left []*origin, cfg config.Service) *origin {
	sameName := func(old *origin) bool { return old.Name == cfg.Name && old.Container == cfg.Container }
	return cmp.Or(find(left, func(old *origin) bool { return sameName(old) && old.Port == cfg.Port }), find(left, sameName))
}

// origins lists the paused services, or else the running ones. The caller holds mu.
func (h *Host) origins() (list []*origin) {
	if h.paused == nil {
		for _, s := range h.services {
			list = append(list, &origin{State: s.State(), flag: s.flag, running: s})
		}
		return list
	}
	for i, old := range h.paused.Services {
		flag := state.Flag{Dir: h.paused.StateDir, Environment: h.paused.Environment, Service: old.Name, Port: flagPort(old.Container, old.Port)}
		list = append(list, &origin{State: old, flag: flag})
		if len(h.services) > 0 {
			list[i].paused = h.services[i]
		}
	}
	return list
}

// add starts a service. old is what it goes on from, or nil. The caller holds mu.
func (h *Host) add(cfg config.Service, old *origin) *service {
	for _, other := range slices.Concat(h.services, h.leaving) {
		if other.dropped && h.opts.SameNode(other.State(), cfg) {
			other.cancel() // or it would go on to remove the new node
		}
	}
	s := h.newService(cfg)
	if old == nil || old.Port != cfg.Port {
		s.loadFlag()
	}
	if old == nil {
		h.applyOrders(s)
	} else {
		s.continues = s.Restore(old.State)
		if old.Maintenance != nil {
			s.flag = old.flag
		}
		if !s.continues && old.running == nil && len(old.Nodes) > 0 {
			h.moved = append(h.moved, cfg.Name)
		}
	}
	if h.stopping && !h.outlastsStop(s) {
		s.Stop()
	}
	h.services = append(h.services, s)
	h.run(s)
	return s
}

// remove takes a service out, after any added one of that name has had time to register, so
// that a move to another address leaves no gap. A container's old address may be another's at once.
func (h *Host) remove(s *service, added []*service) {
	timeout := h.opts.Client.Status().Timeout
	for _, successor := range added {
		if checks := successor.Config().Health; successor.Name() == s.Name() && s.Config().Container == "" {
			checking := time.Duration(max(checks.Rise, checks.Fall)) * (checks.Interval + checks.Timeout)
			successor.confirmWithin(checking + timeout)
		}
	}
	s.Stop()
	s.confirmWithin(timeout)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.noteRestarts()
	h.services = without(h.services, s)
	h.leaving = append(h.leaving, s)
	h.running.Go(func() { h.awaitLeft(s) })
}

// awaitLeft keeps a service's registrar until the removal is confirmed. A node that was left
// would last as long as the session, although nothing checks the service.
func (h *Host) awaitLeft(s *service) {
	_, _ = s.AwaitAllConfirmed(s.lifetime) // fails only if the sidecar stops or the service is back
	s.cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.leaving = without(h.leaving, s)
}

// find returns the first item that matches, or nil.
func find[T any](list []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(list, matches); i >= 0 {
		return list[i]
	}
	return nil
}
