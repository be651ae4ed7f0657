package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/coordination"
)

// bestEffortTimeout bounds a call that should not wait until a partition ends.
const bestEffortTimeout = time.Second

func lockCommand() *cli.Command {
	return &cli.Command{
		Name:      "lock",
		Category:  coordinating,
		Usage:     "run a command while holding a lock",
		ArgsUsage: "PATH -- COMMAND...",
		Description: "The lock is Curator's InterProcessMutex. The command gets a fencing token in ZKSIDECAR_FENCE.\n" +
			"If the lock is in doubt, the command and its descendants are stopped, and the exit status is 125.",
		Flags: zooKeeperFlags(timeoutFlag("for the lock (0: try once)"), idFlag(),
			durationFlag("min-hold", "keep the lock at least this long, so that a short cron job runs on one host only", "0s", 0)),
		Action: wrapperAction(lock),
	}
}

func lock(c *cli.Context, w *wrapper) error {
	held, err := w.acquire(c, coordination.Mutex)
	if errors.Is(err, coordination.ErrTimeout) {
		return fmt.Errorf("waiting for %s%s: %w", w.path, heldBy(c.Context, w), err)
	}
	if err != nil {
		return err
	}
	earliestRelease := time.Now().Add(c.Duration("min-hold"))
	outcome := w.runHolding(held)
	if _, notStarted := errors.AsType[process.StartError](outcome); !notStarted && !w.StopRequested && held.Err() == nil {
		if lost := w.holdUntil(c.Context, held, earliestRelease); lost != nil {
			w.notice("%v; --min-hold had not passed, so another host may run the command too", lost)
			return outcome
		}
	}
	return finish(c.Context, w, held, outcome)
}

// holdUntil keeps the lock after the command has ended. It fails only if the lock is lost.
func (w *wrapper) holdUntil(ctx context.Context, held *coordination.HeldLock, until time.Time) error {
	if !time.Now().Before(until) {
		return nil
	}
	_ = w.Await(ctx, func(ctx context.Context) error { // fails only on a signal, which ends the hold
		select {
		case <-time.After(time.Until(until)):
		case <-held.Done():
		case <-ctx.Done():
		}
		return nil
	})
	return held.Err()
}

// finish releases the lock before the exit, and passes on the command's outcome.
func finish(ctx context.Context, w *wrapper, held *coordination.HeldLock, outcome error) error {
	if errors.Is(outcome, coordination.ErrLost) {
		return outcome // closing the session does what can be done
	}
	if err := w.release(ctx, held); err != nil {
		w.notice("%s is not released until the session ends: %v", w.path, err)
	}
	return outcome
}

func heldBy(ctx context.Context, w *wrapper) string {
	ctx, cancel := context.WithTimeout(ctx, bestEffortTimeout)
	defer cancel()
	status, _ := coordination.Lock{Recipe: coordination.Mutex, Path: w.path}.Status(ctx, w.session) // it is only for a message
	if status.Holder == "" {
		return ""
	}
	return fmt.Sprintf(", which %.100q holds", status.Holder)
}
