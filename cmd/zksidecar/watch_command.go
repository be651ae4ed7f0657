package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/process"
)

const (
	// commandSlowTime is how long a watch's command may run before that is reported.
	commandSlowTime = 5 * time.Second
	// commandStopTime is how long it has between SIGTERM and SIGKILL.
	commandStopTime = 5 * time.Second
	// watchRetryDelay is the wait before a watch tries again what has failed.
	watchRetryDelay = 5 * time.Second
)

func commandTimeoutFlag() cli.Flag {
	return durationFlag("command-timeout", "time after which COMMAND is stopped, and has failed", "30s", time.Millisecond)
}

// changeCommand is the command that a watch runs after each change. It may be empty.
type changeCommand struct {
	args    []string
	timeout time.Duration
	// retry says to repeat a run that failed, until it succeeds or there is a newer change.
	retry bool
	// waiting holds the latest change for which no run has started.
	waiting chan change
}

// change is the input and the further environment of one run.
type change struct {
	value []byte
	env   []string
}

func newChangeCommand(c *cli.Context) changeCommand {
	_, args := splitArgs(c)
	return changeCommand{args: args, timeout: c.Duration("command-timeout"), waiting: make(chan change, 1)}
}

// runBeside calls watch, and meanwhile runs the command for the changes that watch
// submits, one run at a time. So a slow command never delays the file.
func (cc changeCommand) runBeside(ctx context.Context, watch func() error) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() { cc.serve(ctx) })
	return watch()
}

// submit replaces any change that is still waiting. Only one goroutine may call it.
func (cc changeCommand) submit(next change) {
	select {
	case <-cc.waiting:
	default:
	}
	cc.waiting <- next
}

func (cc changeCommand) serve(ctx context.Context) {
	var (
		latest   change
		again    <-chan time.Time
		failures retryReporter
	)
	for ctx.Err() == nil {
		select {
		case latest = <-cc.waiting:
		case <-again:
		case <-ctx.Done():
			return
		}
		err := cc.run(ctx, latest)
		if cc.retry {
			again = failures.report(err)
		} else if err != nil {
			notice("%v", err) // the next value may be the one that fixes it
		}
	}
}

// run runs the command once, and waits for it. The end of ctx stops it, and is no error.
func (cc changeCommand) run(ctx context.Context, input change) (err error) {
	if len(cc.args) == 0 {
		return nil
	}
	name := cc.args[0]
	cmd := exec.Command(name, cc.args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input.value), os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), input.env...)
	child, err := process.Start(cmd)
	if err != nil {
		return err
	}
	if cc.timeout > commandSlowTime {
		slow := time.AfterFunc(commandSlowTime, func() {
			notice("%s is still running after %v; it will be stopped after %v", name, commandSlowTime, cc.timeout)
		})
		defer slow.Stop()
	}
	select {
	case <-child.Done():
		if status := child.Wait(); status != 0 {
			return fmt.Errorf("%s exited with status %d", name, status)
		}
		return nil
	case <-time.After(cc.timeout):
		err = fmt.Errorf("%s was stopped after %v (--command-timeout)", name, cc.timeout)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), commandStopTime)
	defer cancel()
	child.StopGroup(grace, syscall.SIGTERM)
	return err
}

// retryReporter reports a failure that repeats only once.
type retryReporter struct{ latest string }

// report takes the outcome of a try. It returns when to try again, which is never after a success.
func (r *retryReporter) report(err error) <-chan time.Time {
	if err == nil {
		r.latest = ""
		return nil
	}
	if err.Error() != r.latest {
		r.latest = err.Error()
		notice("%v; trying again", err)
	}
	return time.After(watchRetryDelay)
}
