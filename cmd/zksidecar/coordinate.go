package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/session"
)

const coordinating = "Coordination, straight to ZooKeeper (--zk)"

// The statuses of the commands that wrap another lie where timeout(1) has its own.
const (
	statusUnknownOutcome = 3
	statusTimeout        = 124
	statusLost           = 125
)

// recipeStatus gives the failures that a script must tell apart their exit statuses.
func recipeStatus(err error) error {
	if interrupted, ok := errors.AsType[process.Interrupted](err); ok {
		return exitWith(interrupted.Status(), nil)
	}
	if failed, ok := errors.AsType[process.StartError](err); ok {
		return exitWith(failed.Status(), err)
	}
	switch {
	case errors.Is(err, coordination.ErrUnknownOutcome):
		return exitWith(statusUnknownOutcome, err)
	case errors.Is(err, coordination.ErrTimeout):
		return exitWith(statusTimeout, err)
	case errors.Is(err, coordination.ErrLost):
		return exitWith(statusLost, err)
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted")
	default:
		return err
	}
}

// withSession runs act on a session of its own. The first Ctrl-C lets it finish a
// write that is in flight, and the second ends the program.
func withSession(c *cli.Context, act func(context.Context, *connection) error) error {
	ctx, stop := untilInterrupted(c)
	defer stop()
	context.AfterFunc(ctx, stop)
	conn, err := connectBy(ctx, c, timeoutFromNow(c))
	if err != nil {
		if gotCtrlC(ctx) {
			return errCtrlC
		}
		return err
	}
	defer conn.close()
	err = act(ctx, conn)
	if gotCtrlC(ctx) && errors.Is(err, context.Canceled) && !errors.Is(err, coordination.ErrUnknownOutcome) {
		return errCtrlC
	}
	return recipeStatus(err)
}

// pathFunc is the body of a command that works on one path.
type pathFunc func(ctx context.Context, c *cli.Context, conn *connection, path string) error

// pathAction is the action of a command whose one argument is a path that check accepts.
func pathAction(check func(string) error, act pathFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		args, err := operands(c, 1, 1)
		if err != nil {
			return err
		}
		if err := check(args[0]); err != nil {
			return err
		}
		return withSession(c, func(ctx context.Context, conn *connection) error {
			return coordination.ExplainRefusal(ctx, conn.session, args[0], act(ctx, c, conn, args[0]))
		})
	}
}

func checkRecipePath(path string) error {
	if path == "/" || coordination.Within(path, coordination.SystemRoot) {
		return usageErrorf("%s belongs to ZooKeeper; name a path of your own, such as /myapp/jobs/nightly", path)
	}
	return checkPath(path)
}

func checkPath(path string) error {
	if err := session.ValidatePath(path); err != nil {
		return exitWith(statusUsage, err)
	}
	return nil
}

func switchFlag(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true}
}

// durationFlag takes text, because the library's own says only "parse error".
func durationFlag(name, usage, preset string, least time.Duration) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: "`DURATION`: " + usage, Value: preset, Action: func(_ *cli.Context, text string) error {
		if d, err := time.ParseDuration(text); err != nil || d < least {
			return usageErrorf("--%s must be a duration like 30s or 2h, of at least %v; it is %q", name, least, text)
		}
		return nil
	}}
}

// numberFlag takes a decimal number from least to most. A preset below least stands for none.
func numberFlag(name, usage string, preset, least, most int64) cli.Flag {
	flag := &cli.StringFlag{Name: name, Usage: "`N`: " + usage, Value: fmt.Sprint(preset), Action: func(c *cli.Context, text string) error {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < least || n > most {
			return usageErrorf("--%s must be a whole number from %d to %d; it is %q", name, least, most, text)
		}
		return c.Set(name, fmt.Sprint(n)) // or the library would read 010 as octal
	}}
	if preset < least {
		flag.DefaultText = "none"
	}
	return flag
}

func timeoutFlag(waitsFor string) cli.Flag {
	return durationFlag("timeout", fmt.Sprintf("how long to wait %s; then the exit status is %d. Without it there is no limit", waitsFor, statusTimeout), "", 0)
}

// timeoutFromNow is the deadline that --timeout sets, or the zero time.
func timeoutFromNow(c *cli.Context) time.Time {
	if !c.IsSet("timeout") {
		return time.Time{}
	}
	return time.Now().Add(c.Duration("timeout"))
}

// notice tells the user something that is not the command's result.
func notice(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "zksidecar:", printable(fmt.Sprintf(format, args...)))
}

// printLine prints a result as text that a terminal will only show.
func printLine[T any](c *cli.Context, result T) error {
	_, err := fmt.Fprintln(c.App.Writer, printable(fmt.Sprint(result)))
	return err
}

// printAs prints one line: value with --json, and otherwise text.
func printAs[T any](c *cli.Context, value T, text string) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, value)
	}
	return printLine(c, text)
}
