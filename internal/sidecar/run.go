package sidecar

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
)

// duplicateSignalWindow is how soon after a request to stop another signal is the same
// request. timeout(1) signals its command and then its whole group, and a script
// may pass on a Ctrl-C that we got too.
const duplicateSignalWindow = 250 * time.Millisecond

// Run serves, after Listen, until a signal, an upgrade or the end of the supervised command.
// It returns the command's exit status, or 0 if there is no command.
func (s *Sidecar) Run() (status int, err error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR2)
	// Under nohup the command must inherit an ignored SIGHUP, and catching it would end that.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	if len(s.opts.Command) > 0 {
		signal.Notify(signals, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGWINCH)
	}
	if sig := s.cfg.StopSignal; sig != 0 {
		signal.Notify(signals, sig)
	}
	defer signal.Stop(signals)

	stopAll := s.start()
	defer stopAll()
	if err := s.startServing(); err != nil {
		return 1, fmt.Errorf("cannot take over: %w", err)
	}
	s.running.Go(s.announce)
	var child *process.Child
	var exited <-chan struct{}
	if len(s.opts.Command) > 0 {
		if child, err = s.startCommand(); err != nil {
			return process.StartFailureStatus(err), fmt.Errorf("cannot start the command: %w", err)
		}
		exited = child.Done()
	}
	signal.Notify(signals, syscall.SIGHUP)
	if s.opts.Predecessor == nil { // otherwise that has told systemd of us
		notifySystemd("READY=1")
	}

	asked := make(chan syscall.Signal, 1)
	graceful, skipWaits := context.WithCancel(s.lifetime)
	defer skipWaits()
	s.running.Go(func() { s.handleSignals(signals, child, asked, skipWaits) })

	sig := cmp.Or(s.cfg.StopSignal, syscall.SIGTERM)
	select {
	case received := <-asked:
		sig = cmp.Or(s.cfg.StopSignal, received)
		s.log.Info("stopping", "signal", received.String())
	case <-exited:
		sig = syscall.SIGTERM // for what it left running
		s.log.Info("stopping: the command has exited", "status", child.Wait())
	case err = <-s.failed:
	case <-s.handedOver:
		s.retire(asked)
		return 0, nil
	}
	s.beginStopping()
	if next := s.successor.Load(); next != nil {
		// The upgrade was just ahead. The new process stops, and then stops this one.
		_ = syscall.Kill(next.PID, syscall.SIGTERM) // fails only if it has exited
		s.retire(asked)
		return 0, err
	}
	notifySystemd("STOPPING=1")
	return s.stop(graceful, child, sig), err
}

// start opens the session. stopAll stops every part, the session last, so that the others
// never see it close.
func (s *Sidecar) start() (stopAll func()) {
	lifetime, end := context.WithCancel(context.Background())
	s.lifetime = lifetime
	sessionLifetime, endSession := context.WithCancel(context.Background())
	var background sync.WaitGroup
	background.Go(func() { s.client.Run(sessionLifetime) })
	background.Go(func() { process.ReapOrphans(sessionLifetime) })

	s.running.Go(func() { trimWhenIdle(lifetime) })
	return func() {
		end()
		s.running.Wait()
		endSession()
		background.Wait()
	}
}

func (s *Sidecar) startDiscovery() {
	s.running.Go(func() { s.tracker.Run(s.lifetime) })
	if s.peers != nil {
		s.running.Go(func() { s.peers.Run(s.lifetime) })
	} else {
		s.log.Warn("there is no state directory, so a restart during a ZooKeeper outage would find no peers; give --state-dir")
	}
}

func (s *Sidecar) startServers() {
	s.logListeners()
	s.running.Go(func() { s.balancer.Run(s.lifetime) })
	s.switchServers(&servers{}, s.servers.Load())
}

// startServing starts every part but the session.
func (s *Sidecar) startServing() error {
	old := s.opts.Predecessor
	if old == nil {
		s.startDiscovery()
		s.applyServices(s.cfg.Services)
		s.startServers()
		return nil
	}
	err := s.takeOver()
	if err != nil {
		for _, h := range s.services() {
			h.cancel()
		}
		old.Fail(err)
		old.AwaitClose() // any nodes that we have taken stay until it has made its own again
	}
	return err
}

func (s *Sidecar) startCommand() (*process.Child, error) {
	cmd := exec.Command(s.opts.Command[0], s.opts.Command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// From a group of its own, reading the terminal would suspend the service.
	if info, err := os.Stdin.Stat(); err == nil && info.Mode()&os.ModeCharDevice == 0 {
		cmd.Stdin = os.Stdin
	}
	child, err := process.Start(cmd)
	if err == nil {
		s.log.Info("started the command", "command", s.opts.Command[0], "pid", child.PID())
	}
	return child, err
}

// handleSignals reports the first request to stop, and calls skipWaits at the next.
func (s *Sidecar) handleSignals(signals <-chan os.Signal, child *process.Child, asked chan<- syscall.Signal, skipWaits func()) {
	var askedAt time.Time
	for {
		var sig syscall.Signal
		select {
		case <-s.lifetime.Done():
			return
		case received := <-signals:
			sig = received.(syscall.Signal)
		}
		// SIGQUIT is how nginx and php-fpm are asked to stop gracefully.
		switch stops := sig == syscall.SIGTERM || sig == syscall.SIGINT || sig == syscall.SIGQUIT || sig == s.cfg.StopSignal; {
		case stops && askedAt.IsZero():
			askedAt = time.Now()
			asked <- sig
		case stops && s.successor.Load() != nil:
			// A signal to the whole group is followed by one from the new process.
			select {
			case asked <- sig:
			default:
			}
		case stops && time.Since(askedAt) > duplicateSignalWindow:
			s.log.Warn("second signal: stopping at once")
			skipWaits()
		case stops:
		case child != nil:
			child.Signal(sig)
		case sig == syscall.SIGUSR2:
			s.running.Go(func() { _, _ = s.Upgrade(s.lifetime) }) // Upgrade logs its outcome
		default:
			s.running.Go(func() { _, _ = s.Reload(s.lifetime) }) // Reload logs its outcome
		}
	}
}
