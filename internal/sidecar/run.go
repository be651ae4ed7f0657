package sidecar

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/google/renameio/v2"

	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/internal/tracing"
)

// Listen binds every port, or none. Its error names the setting and what to do.
func (s *Sidecar) Listen() error {
	if s.opts.Predecessor != nil {
		if err := s.receiveOffer(); err != nil {
			return err
		}
	}
	s.opts.Config.Balancer.Tracer, s.stopTracing = tracing.Start(s.opts.Config.OTLP, s.opts.Version, s.log)
	if s.opts.Config.Balancer.Tracer != nil {
		s.opts.Config.Balancer.Propagator = tracing.Propagator()
	}
	first, err := s.ports.open(s.opts.Config, &servers{})
	if err != nil {
		s.stopTracing()
		return err
	}
	s.ports.current.Store(first)
	return nil
}

// Run serves, after Listen, until a signal, an upgrade or the end of the supervised command.
// It returns the command's exit status, or 0 if there is no command.
func (s *Sidecar) Run() (status int, err error) {
	signals := make(chan os.Signal, 8)
	catchSignals(signals, s.opts)
	defer signal.Stop(signals)

	stopAll := s.start()
	defer stopAll()
	if s.opts.Predecessor == nil {
		s.startDiscovery()
		s.applyServices()
		s.startServers()
	} else if err := s.takeOver(); err != nil {
		return 1, fmt.Errorf("cannot take over: %w", err)
	}
	deadNetwork := make(chan error, 1)
	s.startDuties(deadNetwork)
	var child *process.Job
	var exited <-chan struct{}
	if len(s.opts.Command) > 0 {
		child, err = s.startCommand()
		if err != nil {
			return process.StartFailureStatus(err), fmt.Errorf("cannot start the command: %w", err)
		}
		exited = child.Done()
	}
	signal.Notify(signals, syscall.SIGHUP)
	if s.opts.Predecessor == nil { // otherwise that has told systemd of us
		notifySystemd(daemon.SdNotifyReady)
	}

	asked := make(chan syscall.Signal, 1)
	graceful, skipWaits := context.WithCancel(s.life.ctx)
	defer skipWaits()
	s.life.running.Go(func() { s.handleSignals(signals, child, asked, skipWaits) })

	sig := cmp.Or(s.opts.Config.StopSignal, syscall.SIGTERM)
	for resumed := true; resumed; {
		resumed = false
		select {
		case received := <-asked:
			sig = cmp.Or(s.opts.Config.StopSignal, received)
			s.log.Info("stopping", "signal", received.String())
		case <-exited:
			sig = syscall.SIGTERM // for what it left running
			s.log.Info("stopping: the command has exited", "status", child.Wait())
		case err = <-s.ports.failed:
		case err = <-deadNetwork:
			skipWaits() // neither ZooKeeper nor a caller can be reached
		case <-s.life.inCharge().Done():
			if !s.retire(asked) {
				return 0, nil
			}
			s.startDuties(deadNetwork)
			resumed = !s.isAskedToStop.Load() // retire may have taken the signal
		}
	}
	s.life.enter(stopping)
	s.endTrial()
	if next := s.life.next(); next != nil {
		// The upgrade was just ahead. The new process stops, and then stops this one.
		s.isAskedToStop.Store(true)
		_ = syscall.Kill(next.PID, syscall.SIGTERM) // fails only if it has exited
		s.retire(asked)
		return 0, err
	}
	notifySystemd(daemon.SdNotifyStopping)
	return s.stop(graceful, child, sig), err
}

// startDuties starts what runs only while this process is in charge.
func (s *Sidecar) startDuties(deadNetwork chan<- error) {
	s.duties.Go(s.announce)
	s.duties.Go(s.followCaller)
	if s.containers != nil {
		s.duties.Go(func() { s.containers.Run(s.life.inCharge()) })
		s.duties.Go(s.awaitContainers)
	}
	s.duties.Go(s.showHeadline)
	for _, e := range s.ensembles.list() {
		s.watchServers(e)
	}
	s.duties.Go(func() { s.followNetwork(deadNetwork) })
}

// start opens the sessions. stopAll stops every part, the sessions last, so that the others
// never see them close. If containers have nodes, it leaves the sessions open as the process exits.
func (s *Sidecar) start() (stopAll func()) {
	sessionLifetime, background := s.ensembles.sessionsLifetime, &s.ensembles.sessions
	for _, e := range s.ensembles.list() {
		s.connect(e)
	}
	background.Go(func() { process.ReapOrphans(sessionLifetime) })
	background.Go(func() { trimWhenIdle(sessionLifetime) })

	return func() {
		defer s.stopTracing()
		leavesNodes := s.host.LeaveContainers()
		s.life.end()
		s.duties.Wait()
		s.life.running.Wait()
		s.host.Wait()
		if leavesNodes {
			s.log.Info("the containers stay registered until the session expires, for a restart to take over", "timeout", s.client.Status().Timeout)
			return
		}
		s.ensembles.endSessions()
		background.Wait()
	}
}

func (s *Sidecar) startDiscovery() {
	s.life.running.Go(func() { s.ensembles.union.Run(s.life.ctx) })
	for _, e := range s.ensembles.list() {
		s.track(e)
	}
	if s.opts.Config.StateDir == "" {
		s.log.Warn("there is no state directory, so a restart during a ZooKeeper outage would find no peers; give --state-dir")
	}
}

func (s *Sidecar) startServers() {
	s.reportListeners()
	s.life.running.Go(func() { s.balancer.Run(s.life.ctx) })
	s.life.enter(serving)
	s.ports.replace(&servers{}, s.ports.current.Load())
}

// reportListeners tells the log, and the commands that look for this sidecar, where it listens.
func (s *Sidecar) reportListeners() {
	l := s.ports.listeners()
	s.log.Info("zksidecar is listening", "version", s.opts.Version, "dns", orOff(l.DNS), "proxy", orOff(l.Proxy), "admin", orOff(l.Admin))
	if path := s.opts.Sources.AdminFile(); path != "" {
		err := renameio.WriteFile(path, []byte(orOff(l.Admin)+"\n"), 0o644, renameio.WithTempDir(filepath.Dir(path)), renameio.IgnoreUmask())
		if err != nil {
			s.log.Warn("cannot write the address of the local API, so commands may need --admin", "cause", err)
		}
	}
}

func (s *Sidecar) startCommand() (*process.Job, error) {
	cmd := exec.Command(s.opts.Command[0], s.opts.Command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// Reading a terminal that we cannot pass on would suspend the service.
	tty := process.ForegroundTerminal()
	if info, err := os.Stdin.Stat(); tty.IsOpen() || err == nil && info.Mode()&os.ModeCharDevice == 0 {
		cmd.Stdin = os.Stdin
	}
	child, err := process.StartJob(cmd)
	if err != nil {
		tty.Close()
		return nil, err
	}
	s.life.running.Go(func() {
		defer tty.Close()
		tty.Share(child)
	})
	s.log.Info("started the command", "command", s.opts.Command[0], "pid", child.PID())
	return child, nil
}
