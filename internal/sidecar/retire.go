package sidecar

import (
	"context"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/internal/handover"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/registrar"
	"github.com/zksidecar/zksidecar/session"
)

const (
	// retireLimit is how long a process that has handed over serves what it had open.
	retireLimit = time.Hour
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

// stopAccepting leaves every port to the new process.
func (s *Sidecar) stopAccepting() {
	now := s.servers.Load()
	s.sockets.Close()
	s.balancer.Retire()
	if now.dns != nil {
		now.dns.Retire()
	}
	if now.admin != nil {
		now.admin.Retire()
	}
}

// retire serves the open requests, tunnels and leases of a process that has handed over.
// After a signal to stop, they get only --stop-timeout more.
func (s *Sidecar) retire(stop <-chan syscall.Signal) {
	ctx, cancel := context.WithTimeout(s.lifetime, retireLimit)
	defer cancel()
	s.running.Go(func() {
		select {
		case <-stop:
			defer cancel()
			finishing, finished := context.WithTimeout(ctx, s.settings().StopTimeout)
			defer finished()
			s.leases.Close(finishing)
			<-finishing.Done()
		case <-ctx.Done():
		}
	})
	s.leaveRegistry(ctx)
	s.balancer.AwaitRetired(ctx)
	// A request that is still open may yet take a lease.
	awaitTrue(ctx, func() bool { return s.serving.Load() == 0 && s.leases.Count() == 0 && !s.predecessorWaits.Load() })
	if ctx.Err() != nil {
		s.log.Warn("the old process cuts what is still open", "old_pid", os.Getpid())
	}
	s.leases.Close(s.lifetime)
	s.log.Info("the old process exits", "old_pid", os.Getpid())
}

// leaveRegistry keeps our nodes until the new process has its own, since they would go with
// this session. It then removes any that are left, which nothing checks any more.
func (s *Sidecar) leaveRegistry(ctx context.Context) {
	next := s.successor.Load()
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(waiting, next.Close)
	s.running.Go(func() {
		// We can no longer close a session that is lost, so it ends no sooner for our exit.
		awaitTrue(waiting, func() bool { return !s.hasSession(next.session) && !s.predecessorWaits.Load() })
		cancel()
	})
	settled, err := handover.Receive[handover.Settled](next.Conn)
	if next.isSettled.Store(err == nil); !s.hasSession(next.session) {
		return
	}
	var removing sync.WaitGroup
	defer removing.Wait()
	for _, old := range next.services {
		addr := old.State().Addr
		switch kept := slices.Contains(settled.Services, handover.Registration{Name: old.Name(), Addr: addr}); {
		case !addr.IsValid():
		case err == nil && !kept:
			// The new settings lack it, so it leaves as in a reload.
			h := s.restarted(old)
			h.Stop()
			s.runService(h)
			removing.Go(func() { s.removeService(h, nil) })
		default:
			removing.Go(func() { s.deleteOwnNodes(ctx, old, addr) })
		}
	}
}

func (s *Sidecar) hasSession(id int64) bool {
	now := s.client.Status()
	return now.ID == id && (now.State == session.Connected || now.State == session.Suspended)
}

// deleteOwnNodes finds any only if the roots or the ensemble have changed, or the new
// process has died.
func (s *Sidecar) deleteOwnNodes(ctx context.Context, h *hostService, addr registry.Address) {
	ctx, cancel := context.WithTimeout(ctx, s.client.Status().Timeout)
	defer cancel()
	zk, err := s.client.Session(ctx)
	if err == nil {
		err = registrar.DeleteOwnNodes(ctx, zk, s.cfg.Layout, h.Name(), addr)
	}
	if err != nil {
		h.log.Warn("any nodes that the old process still has go with its session", "cause", err)
	}
}

// draining lists the earlier processes that have yet to exit.
func (s *Sidecar) draining() []handover.Predecessor {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.predecessors = slices.DeleteFunc(s.predecessors, handover.Predecessor.Exited)
	return slices.Clone(s.predecessors)
}

func (s *Sidecar) predecessorSockets() (sockets []string) {
	for _, p := range s.draining() {
		sockets = append(sockets, p.Socket)
	}
	return sockets
}
