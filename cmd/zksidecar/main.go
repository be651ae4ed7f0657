// Command zksidecar registers a service in ZooKeeper while it is healthy, and
// finds its peers through DNS and a local load balancer.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/logging"
	"github.com/zksidecar/zksidecar/base/process"
)

// version is set by the linker for a release.
var version string

func main() { os.Exit(execute(os.Args)) }

func commands() []*cli.Command {
	return []*cli.Command{
		runCommand(),
		completionCommand(),
		completeCommand(),

		statusCommand(),
		topCommand(),
		tailCommand(),
		doctorCommand(),
		probeCommand(),
		readyCommand(),
		drainCommand(),
		resumeCommand(),
		maintCommand(),
		reloadCommand(),
		upgradeCommand(),

		servicesCommand(),
		instancesCommand(),
		watchCommand(),
		callersCommand(),
		sidecarsCommand(),
		disableCommand(),
		enableCommand(),
		weightCommand(),
		promoteCommand(),
		policyCommand(),
		historyCommand(),
		exportCommand(),
		applyCommand(),

		lockCommand(),
		electCommand(),
		counterCommand(),
		idCommand(),
		barrierCommand(),
		sweepCommand(),
		moveCommand(),
		nodeCommand(),
		watchdogCommand(),
		launcherCommand(),
	}
}

// The headings of the help.
const (
	throughSidecar = "Through the running sidecar (--admin)"
	toZooKeeper    = "Straight to ZooKeeper (--zk)"
)

func newApp() *cli.App {
	styleHelp()
	app := &cli.App{
		Name:                      "zksidecar",
		Usage:                     "keep a service registered in ZooKeeper, and reach its peers by name",
		UsageText:                 "zksidecar COMMAND [flags] [arguments]",
		Version:                   releaseVersion(),
		Commands:                  commands(),
		Action:                    needSubcommand,
		OnUsageError:              onUsageError,
		ExitErrHandler:            func(*cli.Context, error) {}, // execute reports errors
		DisableSliceFlagSeparator: true,
	}
	prepare(app.Commands)
	return app
}

// prepare gives every command the same help and error handling.
func prepare(commands []*cli.Command) {
	for _, command := range commands {
		// Without this a service or node could not be named "help" or "h".
		command.HideHelpCommand = true
		command.OnUsageError = onUsageError
		if command.Action == nil {
			command.Action = needSubcommand
		}
		prepare(command.Subcommands)
	}
}

func execute(args []string) int {
	app := newApp()
	err := runAsSuccessor(app, flagsFirst(app, args))
	if errors.Is(err, errCtrlC) {
		process.DieOfInterrupt()
	}
	status, message := exitStatus(err)
	if message != "" {
		prefix := "zksidecar:"
		if logging.IsJournal(os.Stderr) {
			prefix = logging.JournalError + prefix
		}
		fmt.Fprintln(os.Stderr, prefix, printable(message))
	}
	return status
}

func releaseVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
