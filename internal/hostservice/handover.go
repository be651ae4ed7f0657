package hostservice

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/state"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/registrar"
)

// State is what a Service passes on to the one that replaces it, here or in another process.
type State struct {
	Name          string           `json:"name"`
	Port          uint16           `json:"port"`
	Advertise     netip.Addr       `json:"advertise"`
	AdvertisePort uint16           `json:"advertise_port"`
	External      registry.Address `json:"external,omitzero"`
	Container     string           `json:"container,omitempty"`
	// Addr is zero if the address is yet to be chosen.
	Addr       registry.Address `json:"addr"`
	AddrSource string           `json:"addr_source"`
	// Outdated says that the network has changed, and the address is to be chosen again.
	Outdated bool `json:"outdated,omitempty"`

	Health       healthcheck.Health `json:"health"`
	HealthySince time.Time          `json:"healthy_since"`
	Failed       bool               `json:"fell_out"`
	Checks       healthcheck.State  `json:"checks"`
	Drained      bool               `json:"drained"`
	Final        bool               `json:"final,omitempty"`
	Maintenance  *state.Maintenance `json:"maintenance"`

	// Ready is what Service.Ready reports.
	Ready   bool      `json:"ready,omitempty"`
	Nodes   []string  `json:"nodes"`
	Removed time.Time `json:"removed"`
	// FurtherNodes is Nodes for the other ensembles, by Ensemble.Registry. Removed is the latest of all.
	FurtherNodes map[string][]string `json:"further_nodes,omitempty"`
}

// State describes the service. It is final once Run has returned.
func (s *Service) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	registration := registrar.Status{Nodes: s.inherited.Nodes, Removed: s.inherited.Removed}
	if s.registrar != nil {
		registration = s.registrar.Status()
	}
	furtherNodes := map[string][]string{}
	for _, f := range s.furtherInUse() {
		status := f.registrar.Status()
		furtherNodes[f.Registry] = status.Nodes
		if status.Removed.After(registration.Removed) {
			registration.Removed = status.Removed
		}
	}
	return State{
		Name: s.name, Port: s.cfg.Port, Advertise: s.cfg.Advertise, AdvertisePort: s.cfg.AdvertisePort, External: s.cfg.External,
		Container: s.cfg.Container, Addr: s.addr, AddrSource: s.addrSource, Outdated: s.chosen.outdated,
		Health: s.state.health, HealthySince: s.state.healthySince, Failed: s.state.failed, Checks: s.monitor.State(),
		Drained: s.state.drained, Final: s.state.final, Maintenance: s.state.maintenance,
		Ready: s.noteReady(), Nodes: registration.Nodes, Removed: registration.Removed, FurtherNodes: furtherNodes,
	}
}

// SameNode reports whether cfg describes the node of old: the same name and address.
func (o Options) SameNode(old State, cfg config.Service) bool {
	if cfg.Name != old.Name || cfg.AdvertisePort != old.AdvertisePort {
		return false
	}
	if cfg.Advertise == old.Advertise && cfg.External == old.External && !old.Outdated {
		return true
	}
	addr, _ := o.advertisedAddress(cfg)
	return old.Addr.IsValid() && addr == old.Addr
}

// Restore goes on from the state of a service of the same name. Unless that is the same node,
// only the operator's commands and the last heartbeat count. Call it before Run.
func (s *Service) Restore(old State) (sameNode bool) {
	sameNode = s.opts.SameNode(old, s.Config())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.drained = old.Drained
	s.state.final = old.Final
	s.state.maintenance = cmp.Or(old.Maintenance, s.state.maintenance)
	if !sameNode {
		s.moved = true
		s.ready = old.Ready && old.Outdated
		s.monitor.Restore(healthcheck.State{LastBeat: old.Checks.LastBeat})
		return false
	}
	s.inherited = old
	s.ready = old.Ready
	s.addr, s.addrSource = old.Addr, old.AddrSource
	s.state.health = old.Health
	s.state.healthySince = old.HealthySince
	s.state.failed = old.Failed
	s.monitor.Restore(old.Checks)
	return true
}

// succeed prepares a new registrar for what was restored. The caller holds mu.
func (s *Service) succeed(r *registrar.Registrar, nodes []string) {
	if !s.inherited.Addr.IsValid() {
		return
	}
	r.Succeed(nodes, s.inherited.Removed)
	if s.state.failed {
		// Its mark repeats the last registration. update withdraws this before anything is written.
		r.SetDesired(&registry.Registration{Service: s.cfg.Service, Started: s.state.healthySince})
	}
}

// continueListing reports whether a container still has the nodes that the sidecar left before a
// restart. They expire with that one's session, which may be sooner than the checks can rise. Its
// warm-up does not begin again.
func (s *Service) continueListing(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, s.opts.Client.Status().Timeout)
	defer cancel()
	zk, err := s.opts.Client.Session(ctx)
	if err != nil {
		return false
	}
	presence, err := registrar.ReadPresence(ctx, zk, s.opts.Layout, s.name, s.State().Addr)
	if err != nil || presence != registrar.Listed {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listedSince = s.cfg.ContainerStarted
	return true
}

// Settled reports whether an earlier process's nodes are no longer needed. If ZooKeeper
// refuses to list a service that was listed, refusal says why.
func (s *Service) Settled() (settled bool, refusal error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.action() == leaveAsIs {
		return !s.moved, nil
	}
	if s.registrar == nil {
		return false, nil
	}
	settled, refusal = s.isSettled(s.registrar.Status(), s.inherited.Nodes)
	if !settled {
		return false, refusal
	}
	return s.furtherSettled()
}

// isSettled is Settled for one ensemble, in which the earlier process had those nodes.
func (s *Service) isSettled(registration registrar.Status, before []string) (settled bool, refusal error) {
	switch {
	case registration.Confirmed || registration.Problem == nil:
		return registration.Confirmed, nil
	case s.state.action() == register && len(registration.Nodes) < len(before):
		return false, registration.Problem
	default:
		return true, nil // the earlier process did no better
	}
}
