package hostservice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/registrar"
	"github.com/zksidecar/zksidecar/session"
)

// homeFirst is how long the choice of an address waits for the home ensemble, if another has answered.
const homeFirst = 2 * time.Second

// Ensemble is one in which services may register.
type Ensemble struct {
	// Name is empty for the home. Registry identifies its servers and roots.
	Name, Registry string
	Client         *session.Client
	Layout         registry.Layout
	Occupants      *registrar.Occupants
	// Lifetime ends when the sidecar ceases to use it.
	Lifetime context.Context
}

// further is a service's registration in an ensemble beside the home.
type further struct {
	*Ensemble
	registrar *registrar.Registrar
	ctx       context.Context
	stop      context.CancelFunc
	// leaving says that the settings no longer ask for it. It stays until its removal is confirmed.
	leaving bool
}

func (o Options) furtherNamed(names []string) []*Ensemble {
	if len(names) == 0 {
		return nil
	}
	return o.Further(names)
}

// localAddr is our end of the connection to the home ensemble, or else to one of the named.
func (o Options) localAddr(names []string) netip.Addr {
	local := o.Client.Status().LocalAddr
	for _, e := range o.furtherNamed(names) {
		local = cmp.Or(local, e.Client.Status().LocalAddr)
	}
	return local
}

// awaitLocalAddr returns when localAddr is valid, or ctx has ended.
func (s *Service) awaitLocalAddr(ctx context.Context) {
	for ctx.Err() == nil {
		connecting, cancel := context.WithTimeout(ctx, homeFirst)
		_, _ = s.opts.Client.Session(connecting) // the address shows the outcome
		cancel()
		if s.opts.localAddr(s.Config().RegisterIn).IsValid() {
			return
		}
	}
}

// updateFurther starts and ends registrars as the settings ask, and tells each what is wanted. The caller holds mu.
func (s *Service) updateFurther() {
	if s.lifetime.Err() != nil {
		return
	}
	wanted := s.opts.furtherNamed(s.cfg.RegisterIn)
	s.further = slices.DeleteFunc(s.further, func(f *further) bool { return f.ctx.Err() != nil })
	for _, e := range wanted {
		if !slices.ContainsFunc(s.further, func(f *further) bool { return f.Ensemble == e }) {
			s.further = append(s.further, s.startFurther(e))
		}
	}
	for _, f := range s.further {
		switch {
		case slices.Contains(wanted, f.Ensemble):
			f.leaving = false
			s.instruct(f.registrar)
		case !f.leaving:
			f.leaving = true
			f.registrar.Withdraw(registry.CauseStop)
			s.running.Go(func() { s.stopOnceLeft(f) })
		}
	}
}

func (s *Service) startFurther(e *Ensemble) *further {
	r := registrar.New(e.Client, e.Layout, s.name, s.addr, s.log.With("ensemble", e.Name))
	r.InContainer = s.registrar.InContainer
	r.Detail = s.markDetail
	if s.cfg.Container != "" {
		r.Succeed(nil, time.Time{})
	}
	s.succeed(r, s.inherited.FurtherNodes[e.Registry])
	f := &further{Ensemble: e, registrar: r}
	f.ctx, f.stop = context.WithCancel(s.lifetime)
	forget := context.AfterFunc(e.Lifetime, f.stop)
	external, addr := s.cfg.External.IsValid(), s.addr
	s.running.Go(func() {
		defer forget()
		if !external {
			defer e.Occupants.Add(s.name, addr)()
		}
		r.Run(f.ctx)
	})
	return f
}

func (s *Service) stopOnceLeft(f *further) {
	for left := false; !left && f.ctx.Err() == nil; {
		_, _ = f.registrar.AwaitConfirmed(f.ctx) // fails only if it has been stopped
		s.mu.Lock()
		left = !f.leaving || f.registrar.Status().Confirmed
		if left && f.leaving {
			f.stop()
		}
		s.mu.Unlock()
	}
}

// furtherInUse leaves out the registrations that have ended while the service goes on. The caller holds mu.
func (s *Service) furtherInUse() []*further {
	return slices.DeleteFunc(slices.Clone(s.further), func(f *further) bool { return f.ctx.Err() != nil && s.lifetime.Err() == nil })
}

// Ensembles lists those in which the service may have nodes, the home first.
func (s *Service) Ensembles() []*Ensemble {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := []*Ensemble{{Client: s.opts.Client, Layout: s.opts.Layout, Occupants: s.opts.Occupants}}
	for _, f := range s.furtherInUse() {
		all = append(all, f.Ensemble)
	}
	return all
}

// AwaitAllConfirmed is AwaitConfirmed for every ensemble. The status has the latest removal and the
// first problem. With several ensembles, an error names each that has not confirmed.
func (s *Service) AwaitAllConfirmed(ctx context.Context) (registrar.Status, error) {
	all, err := s.AwaitConfirmed(ctx)
	s.mu.Lock()
	others := s.furtherInUse()
	s.mu.Unlock()
	if len(others) > 0 && err != nil {
		err = fmt.Errorf("the home ensemble: %w", err)
	}
	for _, f := range others {
		confirming, cancel := context.WithCancel(ctx)
		forget := context.AfterFunc(f.ctx, cancel)
		status, failure := f.registrar.AwaitConfirmed(confirming)
		forget()
		cancel()
		switch {
		case failure == nil, f.ctx.Err() != nil && s.lifetime.Err() == nil:
		case err == nil:
			err = f.named(failure)
		default:
			err = fmt.Errorf("%w; %w", err, f.named(failure))
		}
		if status.Removed.After(all.Removed) {
			all.Removed = status.Removed
		}
		if all.Problem == nil || errors.Is(all.Problem, registrar.ErrConflict) {
			all.Problem = cmp.Or(f.named(status.Problem), all.Problem)
		}
	}
	return all, err
}

func (e *Ensemble) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ensemble %s: %w", e.Name, err)
}

// furtherSettled is Settled for the further ensembles. One that is unreachable keeps nobody waiting. The caller holds mu.
func (s *Service) furtherSettled() (settled bool, refusal error) {
	for _, f := range s.furtherInUse() {
		if settled, refusal := s.isSettled(f.registrar.Status(), s.inherited.FurtherNodes[f.Registry]); !settled && f.Client.Current() != nil {
			return false, f.named(refusal)
		}
	}
	return true, nil
}

// furtherStatus is what the further ensembles add to a service's status.
type furtherStatus struct {
	nodes    []string
	problem  error
	disabled registrar.AppliedRule
	// confirmedIn names a reachable one that lists the service.
	confirmedIn string
}

// furtherStatus needs mu.
func (s *Service) furtherStatus() (all furtherStatus) {
	for _, f := range s.furtherInUse() {
		status, zk := f.registrar.Status(), f.Client.Status()
		for _, node := range status.Nodes {
			all.nodes = append(all.nodes, node+" in "+f.Name)
		}
		if zk.State == session.Connected && len(status.Nodes) > 0 {
			all.confirmedIn = f.Name
		} else if zk.State != session.Connected && !status.Confirmed && s.state.action() != leaveAsIs {
			status.Problem = errors.New(api.NewSession("", zk).Outage())
		}
		all.problem = cmp.Or(all.problem, f.named(status.Problem))
		if status.Override.Disabled {
			all.disabled = status.Override
		}
	}
	return all
}
