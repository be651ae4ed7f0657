package host

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/hostservice"
	"github.com/zksidecar/zksidecar/internal/state"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/registrar"
)

// State is what a Host passes on to one in another process, which may be of another version.
// A field may be added but never changed.
type State struct {
	Services []hostservice.State `json:"services"`
	Orders
	FinalDrains []string `json:"final_drains,omitempty"`
	// These say where the maintenance is saved.
	StateDir    string         `json:"state_dir"`
	Environment string         `json:"environment"`
	Admin       netip.AddrPort `json:"admin"`
}

// Pause stops checking and registering, and leaves the nodes in place. Apply goes on from there.
// The caller must hold back commands until then, since the State would lack them.
// It must not call Apply before Pause has returned.
func (h *Host) Pause() State {
	h.changing.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.paused = &State{Orders: h.orders, FinalDrains: h.finalDrains, StateDir: h.opts.StateDir, Environment: h.opts.Environment, Admin: h.settings.Admin}
	for _, s := range h.services {
		s.cancel()
	}
	for _, s := range h.services {
		<-s.done
		h.paused.Services = append(h.paused.Services, s.State())
	}
	return *h.paused
}

// Inherit makes the first Apply go on from where another process has paused.
func (h *Host) Inherit(paused State) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.paused = &paused
	h.orders = paused.Orders
	h.finalDrains = paused.FinalDrains
	h.flag = &state.Flag{Dir: paused.StateDir, Environment: paused.Environment, Admin: paused.Admin}
}

// InheritFlags moves the other process's maintenance flags to where this one keeps them. Call it
// when the upgrade can no longer fail, and before any command.
func (h *Host) InheritFlags() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.moveFlags()
}

// Services describes each service as it is now.
func (h *Host) Services() (list []hostservice.State) {
	for _, s := range h.all() {
		list = append(list, s.State())
	}
	return list
}

// TakenOver reports whether the services that have kept their address no longer need the other
// process's nodes. If ZooKeeper refuses to list one that was listed, refusal says why.
func (h *Host) TakenOver() (done bool, refusal error) {
	done = true
	for _, s := range h.all() {
		if settled, err := s.Settled(); s.continues && !settled {
			done = false
			if err != nil {
				refusal = cmp.Or(refusal, fmt.Errorf("it cannot register %s: %w", s.Name(), err))
			}
		}
	}
	return done, refusal
}

// Settled reports whether no service needs the other process's nodes.
func (h *Host) Settled() bool {
	return !slices.ContainsFunc(h.all(), func(s *service) bool {
		settled, _ := s.Settled()
		return !settled
	})
}

// Retire removes the nodes that a paused Host still has, which nothing checks any more. dropped
// reports whether the new process lacks a service, which then leaves as in a reload.
func (h *Host) Retire(ctx context.Context, dropped func(name string, addr registry.Address) bool) {
	var removing sync.WaitGroup
	defer removing.Wait()
	for _, old := range h.all() {
		switch last := old.State(); {
		case !last.Addr.IsValid():
		case dropped(last.Name, last.Addr):
			s := h.runToLeave(old)
			removing.Go(func() { h.remove(s, nil) })
		default:
			for _, e := range old.Ensembles() {
				removing.Go(func() { old.deleteOwnNodes(ctx, e, last.Addr) })
			}
		}
	}
}

// runToLeave runs a paused service again, only so that it removes its nodes.
func (h *Host) runToLeave(paused *service) *service {
	s := h.newService(paused.Config())
	s.Restore(paused.State())
	s.Stop()
	h.run(s)
	return s
}

// deleteOwnNodes finds any only if the roots or the ensemble have changed, or the new
// process has died.
func (s *service) deleteOwnNodes(ctx context.Context, e *hostservice.Ensemble, addr registry.Address) {
	ctx, cancel := context.WithTimeout(ctx, e.Client.Status().Timeout)
	defer cancel()
	zk, err := e.Client.Session(ctx)
	if err == nil {
		err = registrar.DeleteOwnNodes(ctx, zk, e.Layout, s.Name(), addr)
	}
	if err != nil {
		s.log.Warn("any nodes that the old process still has go with its session", "cause", err)
	}
}

// AfterTrial is for a Host that goes on although another process has been in charge since the Pause.
// That one may have seen containers stop, so they pass their checks anew. It has also got the heartbeats.
func (h *Host) AfterTrial() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range h.paused.Services {
		switch old := &h.paused.Services[i]; {
		case old.Health != healthcheck.Passing:
		case old.Container != "":
			old.Health = healthcheck.Unknown
			old.Checks = healthcheck.State{}
		case !old.Checks.LastBeat.IsZero():
			old.Checks.LastBeat = time.Now()
		}
	}
}
