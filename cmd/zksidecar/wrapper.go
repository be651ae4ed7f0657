package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/coordination"
)

// watchdogCommand is the parent process of a user's command.
func watchdogCommand() *cli.Command {
	return &cli.Command{Name: process.WatchdogCommand, Hidden: true, Action: func(c *cli.Context) error {
		_, args := splitArgs(c)
		return process.RunWatchdog(args)
	}}
}

// wrapper runs the user's command at the right time for a recipe.
type wrapper struct {
	*process.Supervisor
	*connection
	path    string
	command []string
	// deadline is that of --timeout, counted from the start.
	deadline time.Time
	// printed is closed when the latest notice has been written. It is nil before the first.
	printed chan struct{}
}

// noticeTimeout is how long a wrapper waits for standard error to take a line.
const noticeTimeout = 2 * time.Second

// notice is the function notice for a process that may hold a lock, and so must go on
// when its command has filled a pipe that nobody reads. While one line is still
// waiting to be written, later ones are dropped.
func (w *wrapper) notice(format string, args ...any) {
	if w.printed != nil {
		select {
		case <-w.printed:
		default:
			return
		}
	}
	printed := make(chan struct{})
	w.printed = printed
	go func() {
		notice(format, args...)
		close(printed)
	}()
	select {
	case <-printed:
	case <-time.After(noticeTimeout):
	}
}

// wrapperAction is the action of a command that takes PATH -- COMMAND.
func wrapperAction(act func(*cli.Context, *wrapper) error) cli.ActionFunc {
	return func(c *cli.Context) (err error) {
		args, command := splitArgs(c)
		if len(args) != 1 || len(command) == 0 {
			return wrongArguments(c)
		}
		if err := errors.Join(checkRecipePath(args[0]), findCommand(command[0])); err != nil {
			return err
		}
		w := &wrapper{Supervisor: process.NewSupervisor(), path: args[0], command: command, deadline: timeoutFromNow(c)}
		defer func() {
			switch status, message := exitStatus(err); {
			case message != "":
				w.notice("%s", message)
				err = exitWith(status, nil)
			case w.GotCtrlC && status == errCtrlC.status:
				err = errCtrlC
			}
		}()
		if err := w.Await(c.Context, func(ctx context.Context) (err error) {
			w.connection, err = connectBy(ctx, c, w.deadline)
			return err
		}); err != nil {
			return recipeStatus(err)
		}
		defer w.close()

		var reaping sync.WaitGroup
		defer reaping.Wait()
		ctx, stop := context.WithCancel(c.Context)
		defer stop()
		reaping.Go(func() { process.ReapOrphans(ctx) })
		err = act(c, w)
		return recipeStatus(coordination.ExplainRefusal(ctx, w.session, w.path, err))
	}
}

// findCommand avoids a long wait that could only end in "not found".
func findCommand(name string) error {
	if _, err := exec.LookPath(name); err != nil {
		return exitWith(process.StartFailureStatus(err), fmt.Errorf("cannot run %s: %w", name, errors.Unwrap(err)))
	}
	return nil
}

// timeToReach is how long ZooKeeper has to answer. Even --timeout 0 needs some time.
func timeToReach(deadline time.Time) time.Duration { return max(time.Until(deadline), 5*time.Second) }

// connectBy is connect that does not go on for long after a deadline.
func connectBy(ctx context.Context, c *cli.Context, deadline time.Time) (*connection, error) {
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeToReach(deadline))
		defer cancel()
	}
	return connect(ctx, c)
}

func (w *wrapper) newCommand(env ...string) *exec.Cmd {
	cmd := exec.Command(w.command[0], w.command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdin, os.Stdout, os.Stderr, append(os.Environ(), env...)
	return cmd
}

// awaitInTime is Await for a wait that ends at the deadline by removing its node. If
// ZooKeeper does not answer that, the node is left to go with the session.
func (w *wrapper) awaitInTime(ctx context.Context, wait func(context.Context) error) error {
	if w.deadline.IsZero() {
		return w.Await(ctx, wait)
	}
	giveUp := time.AfterFunc(timeToReach(w.deadline)+bestEffortTimeout, w.close)
	err := w.Await(ctx, wait)
	if !giveUp.Stop() {
		return coordination.ErrTimeout
	}
	return err
}

// acquire waits until it holds the lock or leads the election.
func (w *wrapper) acquire(c *cli.Context, recipe coordination.Recipe) (*coordination.HeldLock, error) {
	var held *coordination.HeldLock
	if err := w.awaitInTime(c.Context, func(ctx context.Context) (err error) {
		held, err = coordination.Lock{Recipe: recipe, Path: w.path}.Acquire(ctx, w.client, holderID(c), w.deadline)
		return err
	}); err != nil {
		return nil, err
	}
	return held, nil
}

// runHolding runs the command for no longer than the lock is held. If it was lost, that
// is the error: a command that exits cleanly when told to stop has still not finished.
func (w *wrapper) runHolding(held *coordination.HeldLock) error {
	status, err := w.Run(w.newCommand(fmt.Sprint("ZKSIDECAR_FENCE=", held.Fence())), held)
	if lost := held.Err(); lost != nil {
		return fmt.Errorf("%w; the command was stopped", lost)
	}
	return exitWith(status, err)
}

func (w *wrapper) release(ctx context.Context, held *coordination.HeldLock) error {
	return w.Await(ctx, held.Release)
}

func idFlag() cli.Flag {
	return &cli.StringFlag{Name: "id", Usage: "`NAME` by which others know this holder", DefaultText: "host:pid"}
}

func holderID(c *cli.Context) string {
	if c.IsSet("id") {
		return c.String("id")
	}
	return coordination.ProcessID()
}
