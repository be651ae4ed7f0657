package sidecar

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
)

// duplicateSignalWindow is how soon after a request to stop another signal is the same
// request. timeout(1) signals its command and then its whole group, and a script
// may pass on a Ctrl-C that we got too.
const duplicateSignalWindow = 250 * time.Millisecond

func catchSignals(signals chan<- os.Signal, opts Options) {
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR2)
	// Under nohup the command must inherit an ignored SIGHUP, and catching it would end that.
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	if len(opts.Command) > 0 {
		signal.Notify(signals, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGWINCH)
	}
	if sig := opts.Config.StopSignal; sig != 0 {
		signal.Notify(signals, sig)
	}
}

// handleSignals reports the first request to stop, and calls skipWaits at the next.
func (s *Sidecar) handleSignals(signals <-chan os.Signal, child *process.Job, asked chan<- syscall.Signal, skipWaits func()) {
	var askedAt time.Time
	for {
		var sig syscall.Signal
		select {
		case <-s.life.ctx.Done():
			return
		case received := <-signals:
			sig = received.(syscall.Signal)
		}
		// SIGQUIT is how nginx and php-fpm are asked to stop gracefully.
		switch stops := sig == syscall.SIGTERM || sig == syscall.SIGINT || sig == syscall.SIGQUIT || sig == s.opts.Config.StopSignal; {
		case stops && askedAt.IsZero():
			askedAt = time.Now()
			s.isAskedToStop.Store(true)
			asked <- sig
		case stops && s.life.inCharge().Err() != nil:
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
			s.life.running.Go(func() { _, _ = s.Upgrade(s.life.ctx, false) }) // Upgrade logs its outcome
		default:
			s.life.running.Go(func() { _, _ = s.Reload(s.life.ctx) }) // Reload logs its outcome
		}
	}
}
