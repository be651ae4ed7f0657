package sidecar

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/internal/admin"
)

// killed is the exit status of a command that SIGKILL has ended.
const killed = 128 + int(syscall.SIGKILL)

// stop takes the steps that lose no request: deregister, wait for callers to
// notice, stop the command, finish open requests. The ports close last: the command
// may need them to finish its own work, and a restart cannot open them any sooner. The
// end of graceful skips every wait.
func (s *Sidecar) stop(graceful context.Context, child *process.Child, sig syscall.Signal) (status int) {
	// A command that has exited takes no more requests, so no delay can help them.
	serving, over := context.WithCancel(graceful)
	defer over()
	var steps sync.WaitGroup
	for _, h := range s.services() {
		steps.Go(func() {
			if removed, ok := s.deregister(graceful, h); ok {
				s.awaitDrainDelay(serving, h, removed)
			}
		})
	}
	if child != nil {
		s.running.Go(func() {
			<-child.Done()
			over()
		})
	}
	steps.Wait()

	finishing, cancel := context.WithTimeout(graceful, s.settings().StopTimeout)
	defer cancel()
	if child != nil {
		status = child.Stop(finishing, sig, s.settings().StopTimeout/2)
		if status == killed && finishing.Err() != nil && graceful.Err() == nil {
			s.log.Error("killed the command, which had not finished within --stop-timeout")
		}
	}
	predecessors := s.draining()
	for _, earlier := range predecessors {
		steps.Go(func() { earlier.Stop(finishing) })
	}
	s.leases.Close(graceful)
	steps.Wait()
	s.sockets.Close() // each port now closes with its server
	deadline, _ := finishing.Deadline()
	left := time.Until(deadline)
	if len(predecessors) > 0 {
		left = max(left, time.Second) // our requests went on meanwhile, and some have only just begun
	}
	s.balancer.Shutdown(graceful, left)
	return status
}

// beginStopping ends all changes of the settings, and all upgrades.
func (s *Sidecar) beginStopping() {
	s.configuring.Lock()
	defer s.configuring.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping = true
}

// checkChangeable refuses if this process has handed over, or is stopping.
func (s *Sidecar) checkChangeable() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.successor.Load() != nil:
		return admin.ErrHandedOver
	case s.stopping:
		return errStopping
	default:
		return nil
	}
}

// deregister returns when the service left the registry. Without ZooKeeper it
// tries for the drain delay, which is then spent.
func (s *Sidecar) deregister(ctx context.Context, h *hostService) (removed time.Time, ok bool) {
	h.Stop()
	if s.client.Status().Sessions == 0 {
		return time.Time{}, false
	}
	ctx, cancel := context.WithTimeout(ctx, max(s.settings().DrainDelay(h.Config()), time.Second))
	defer cancel()
	registration, err := s.awaitRemoved(ctx, h)
	if err != nil {
		h.log.Warn("could not deregister; the node goes with the session", "cause", err)
	}
	return registration.Removed, err == nil
}

// awaitDrainDelay waits for what is left of the delay after a removal.
func (s *Sidecar) awaitDrainDelay(ctx context.Context, h *hostService, removed time.Time) {
	left := time.Until(removed.Add(s.settings().DrainDelay(h.Config())))
	if left <= 0 || ctx.Err() != nil {
		return
	}
	h.log.Info("waiting for callers to notice the removal (--drain-delay)", "left", left.Round(100*time.Millisecond).String())
	select {
	case <-time.After(left):
	case <-ctx.Done():
	}
}
