package sidecar

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/internal/handover"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

const (
	// retireLimit is how long a process that has handed over serves what it had open.
	retireLimit = time.Hour
	// trialTime is how long the old process stays ready to serve again. Any command that changes
	// something ends the trial, because the old process would not know of it.
	trialTime = 5 * time.Second
	// longestPoll is the longest pause between two looks at a state that gives no signal.
	longestPoll = 200 * time.Millisecond
)

// awaitTrue reports whether a condition came to hold before ctx ended.
func awaitTrue(ctx context.Context, holds func() bool) bool {
	for pause := time.Millisecond; !holds(); pause = min(2*pause, longestPoll) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// retire serves the open requests, tunnels and leases of a process that has handed over.
// After a signal to stop, they get only --stop-timeout more. It reports whether the new process has
// died on trial, and this one serves again.
func (s *Sidecar) retire(stop <-chan syscall.Signal) (resumed bool) {
	var awaitingStop sync.WaitGroup
	defer awaitingStop.Wait()
	ctx, cancel := context.WithTimeout(s.life.ctx, retireLimit)
	defer cancel()
	awaitingStop.Go(func() {
		select {
		case <-stop:
			defer cancel()
			finishing, finished := context.WithTimeout(ctx, s.ports.settings().StopTimeout)
			defer finished()
			s.leases.Close(finishing)
			<-finishing.Done()
		case <-ctx.Done():
		}
	})
	next := s.life.next()
	settled, err := s.awaitSettled(ctx, next)
	if errors.Is(err, handover.ErrGone) && !isUnderSystemd() && !s.isAskedToStop.Load() && s.resume(next) {
		return true
	}
	s.ports.sockets.Close()
	if s.hasSession(next) {
		// Nothing checks the nodes that are left.
		s.host.Retire(ctx, func(name string, addr registry.Address) (dropped bool) {
			return err == nil && !slices.Contains(settled.Services, handover.Registration{Name: name, Addr: addr})
		})
	}
	s.balancer.AwaitRetired(ctx)
	// A request that is still open may yet take a lease.
	awaitTrue(ctx, func() bool {
		return s.ports.running.Load() == 0 && s.leases.Count() == 0 && s.predecessors.noneWaits()
	})
	if ctx.Err() != nil {
		s.log.Warn("the old process cuts what is still open", "old_pid", os.Getpid())
	}
	s.leases.Close(s.life.ctx)
	s.log.Info("the old process exits", "old_pid", os.Getpid())
	return false
}

// hasSession reports whether we still have the session in which we handed over.
func (s *Sidecar) hasSession(next *successor) bool {
	now := s.client.Status()
	return now.ID == next.session && (now.State == session.Connected || now.State == session.Suspended)
}

// awaitSettled waits until the new process has passed its trial and has its own nodes, since ours
// would go with this session.
func (s *Sidecar) awaitSettled(ctx context.Context, next *successor) (handover.Settled, error) {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(waiting, next.Close)
	trialEnds := time.Now().Add(trialTime)
	s.life.running.Go(func() {
		// We can no longer close a session that is lost, so it ends no sooner for our exit.
		awaitTrue(waiting, func() bool {
			return !s.hasSession(next) && s.predecessors.noneWaits() && (s.isAskedToStop.Load() || time.Now().After(trialEnds))
		})
		cancel()
	})
	settled, err := handover.Receive[handover.Settled](next.Conn)
	next.isSettled.Store(err == nil)
	return settled, err
}

func (s *Sidecar) resume(dead *successor) bool {
	s.life.changing.Lock()
	defer s.life.changing.Unlock()
	s.life.term.Load().stopTidying() // in an outage it would wait for ZooKeeper, while nobody serves
	s.duties.Wait()
	err := s.life.takeBack(func() error {
		if err := s.ports.resume(); err != nil {
			return err
		}
		s.host.DoubtContainers()
		s.applyServices()
		return nil
	})
	if err != nil {
		s.log.Error("the new process has died, and the old one cannot serve again", "pid", dead.PID, "cause", err)
		return false
	}
	s.log.Error("the new process has died, so the old one serves again", "pid", dead.PID, "version", dead.Version, "old_pid", os.Getpid())
	s.reportListeners()
	return true
}
