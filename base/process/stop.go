package process

import (
	"context"
	"slices"
	"syscall"
	"time"
)

// Stop sends sig to the command alone, so that its workers and helper programs can
// finish their requests. The rest of the group gets sig when the command has exited, or
// after groupDelay, since a shell script passes on no signal. Stop waits for the group to
// empty, kills what is left when ctx ends, and returns the command's exit status.
func (c *Child) Stop(ctx context.Context, sig syscall.Signal, groupDelay time.Duration) int {
	c.Signal(sig)
	c.SignalGroup(syscall.SIGCONT) // a stopped process would not act on sig
	select {
	case <-c.done:
		c.SignalGroup(sig)
	case <-time.After(groupDelay):
		c.signalRest(sig)
	case <-ctx.Done():
	}
	return c.awaitGroup(ctx)
}

// StopGroup is Stop that signals the whole group at once.
func (c *Child) StopGroup(ctx context.Context, sig syscall.Signal) int {
	c.SignalGroup(sig)
	c.SignalGroup(syscall.SIGCONT)
	return c.awaitGroup(ctx)
}

// signalRest leaves the command out, because many programs take a second signal to mean
// "exit at once". Where processes cannot be listed, it signals the whole group.
func (c *Child) signalRest(sig syscall.Signal) {
	members := slices.DeleteFunc(processIDs(), func(pid int) bool {
		group, err := syscall.Getpgid(pid)
		return err != nil || group != c.pid
	})
	if !slices.Contains(members, c.pid) {
		c.SignalGroup(sig)
		return
	}
	for _, pid := range members {
		if pid != c.pid {
			_ = syscall.Kill(pid, sig) // fails only if it has just exited
		}
	}
}

func (c *Child) awaitGroup(ctx context.Context) int {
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
