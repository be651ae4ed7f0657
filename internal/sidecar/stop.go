package sidecar

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
)

// killed is the exit status of a command that SIGKILL has ended.
const killed = 128 + int(syscall.SIGKILL)

// stop takes the steps that lose no request: deregister, wait for callers to
// notice, stop the command, finish open requests. The ports close last: the command
// may need them to finish its own work, and a restart cannot open them any sooner. The
// end of graceful skips every wait.
func (s *Sidecar) stop(graceful context.Context, child *process.Job, sig syscall.Signal) (status int) {
	// A command that has exited takes no more requests, so no delay can help them.
	delaying, over := context.WithCancel(graceful)
	defer over()
	if child != nil {
		s.life.running.Go(func() {
			<-child.Done()
			over()
		})
	}
	s.host.Stop(graceful, delaying, s.containers != nil && !s.containers.EngineHasGone())

	finishing, cancel := context.WithTimeout(graceful, s.ports.settings().StopTimeout)
	defer cancel()
	if child != nil {
		status = child.Stop(finishing, sig, s.ports.settings().StopTimeout/2)
		if status == killed && finishing.Err() != nil && graceful.Err() == nil {
			s.log.Error("killed the command, which had not finished within --stop-timeout")
		}
	}
	var steps sync.WaitGroup
	earlier := s.predecessors.running()
	for _, predecessor := range earlier {
		steps.Go(func() { predecessor.Stop(finishing) })
	}
	s.leases.Close(graceful)
	steps.Wait()
	s.ports.sockets.Close() // each port now closes with its server
	deadline, _ := finishing.Deadline()
	left := time.Until(deadline)
	if len(earlier) > 0 {
		left = max(left, time.Second) // our requests went on meanwhile, and some have only just begun
	}
	s.balancer.Shutdown(graceful, left)
	return status
}
