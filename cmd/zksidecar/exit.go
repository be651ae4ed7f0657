package main

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/process"
)

const (
	statusFailed = 1
	statusUsage  = 2
)

// exitError ends the program with a status other than 1. A nil err prints nothing.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return fmt.Sprintf("exit status %d: %v", e.status, e.err) }

// errCtrlC ends the program by the SIGINT that it has caught. A shell goes on with its
// script after a command that merely exits, with whatever status.
var errCtrlC = &exitError{status: process.Interrupted{Signal: syscall.SIGINT}.Status()}

// exitWith passes on a status, such as that of a wrapped command.
func exitWith(status int, err error) error {
	if status == 0 {
		return err
	}
	return &exitError{status, err}
}

// usageErrorf reports bad usage or settings.
func usageErrorf(format string, args ...any) error {
	return &exitError{statusUsage, fmt.Errorf(format, args...)}
}

func exitStatus(err error) (status int, message string) {
	if exit, ok := errors.AsType[*exitError](err); ok {
		status, err = exit.status, exit.err
	} else if _, ok := errors.AsType[cli.ExitCoder](err); ok {
		status = statusUsage // the library's own, as for an unknown help topic
	} else if err != nil {
		status = statusFailed
	}
	if err != nil {
		message = err.Error()
	}
	return status, message
}

func onUsageError(c *cli.Context, err error, _ bool) error {
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
		if nearest := cli.SuggestFlag(c.Command.Flags, name, true); nearest != "" {
			return usageErrorf("there is no flag --%s; the nearest is %s (see %s --help)", name, nearest, c.Command.HelpName)
		}
		return usageErrorf("there is no flag --%s (see %s --help)", name, c.Command.HelpName)
	}
	return usageErrorf("%s (see %s --help)", strings.NewReplacer(" -", " --").Replace(err.Error()), c.Command.HelpName)
}

// needSubcommand is the action of a command that only groups others.
func needSubcommand(c *cli.Context) error {
	if c.Args().Present() {
		return usageErrorf("there is no command %q (see %s --help)", c.Args().First(), c.Command.HelpName)
	}
	show := cli.ShowSubcommandHelp
	if c.Command.Name == c.App.Name {
		show = cli.ShowAppHelp
	}
	return exitWith(statusUsage, show(c))
}
