package process

import (
	"context"
	"syscall"
	"time"
)

// Stop sends sig to the command alone, so that its workers and helper programs can
// finish their requests. The rest get sig when the command has exited, or after
// restDelay, since a shell script passes on no signal. Stop waits for them all,
// kills what is left when ctx ends, and returns the command's exit status.
func (j *Job) Stop(ctx context.Context, sig syscall.Signal, restDelay time.Duration) int {
	j.Signal(sig)
	j.SignalGroup(syscall.SIGCONT) // a stopped process would not act on sig
	select {
	case <-j.done:
		j.signalAll(sig, 0)
	case <-time.After(restDelay):
		j.signalAll(sig, j.command) // many programs take a second signal to mean "exit at once"
	case <-ctx.Done():
	}
	select {
	case <-j.gone:
	case <-ctx.Done():
		j.kill()
		select {
		case <-j.gone:
		case <-time.After(lingerTime): // what is left belongs to another user, or is stuck in the kernel
		}
	}
	return j.Wait()
}

// kill leaves the work to the watchdog, which repeats it until no process is left.
func (j *Job) kill() {
	if !closed(j.gone) {
		j.killAt(0)
		_ = syscall.Kill(j.watchdog, syscall.SIGCONT) // fails only if it has just exited
	}
}

// StopGroup sends sig to the command's group, and waits for the group to empty. It kills
// what is left when ctx ends, and returns the command's exit status.
func (c *Child) StopGroup(ctx context.Context, sig syscall.Signal) int {
	c.SignalGroup(sig)
	c.SignalGroup(syscall.SIGCONT)
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		if syscall.Kill(-c.pid, 0) != nil {
			return c.Wait()
		}
		time.Sleep(groupPoll)
	}
	return c.Kill()
}
