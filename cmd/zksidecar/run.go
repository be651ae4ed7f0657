package main

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/logging"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/handover"
	"github.com/zksidecar/zksidecar/internal/sidecar"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run the sidecar, and the service too if its command is given",
		ArgsUsage: "[-- COMMAND...]",
		Description: "Every setting is also ZKSIDECAR_<FLAG> in the environment and a key of the --config file.\n" +
			"A flag overrides the environment, which overrides the file.",
		Flags: append(settingFlags(),
			&cli.BoolFlag{Name: "check-config", Usage: "validate and print the effective settings, then exit", DisableDefaultText: true}),
		Action: run,
	}
}

func run(c *cli.Context) error {
	args, command := splitArgs(c)
	if len(args) > 0 {
		return usageErrorf("%q is not a flag; to run the service, put its command after --", args[0])
	}
	src := sources(c)
	cfg, err := config.Load(src)
	if err != nil {
		return exitWith(statusUsage, err)
	}
	// Without this, a write after the log's reader has exited would end the sidecar.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	log := logging.New(os.Stderr, logging.Options{JSON: cfg.LogJSON, Level: cfg.LogLevel, Journal: logging.IsJournal(os.Stderr)})
	slog.SetDefault(log.Events) // net/http reports a misbehaving instance to the default logger
	go log.Run()
	predecessor, _ := c.Context.Value(predecessorKey{}).(*handover.Conn)
	err = runSidecar(c, sidecar.Options{Config: cfg, Sources: src, Command: command, Version: c.App.Version, Predecessor: predecessor}, log)
	if !log.Close() {
		status, _ := exitStatus(err)
		return exitWith(status, nil) // printing the message would block
	}
	return err
}

func runSidecar(c *cli.Context, opts sidecar.Options, log *logging.Log) error {
	s, err := sidecar.New(opts, log)
	if err != nil {
		return exitWith(statusUsage, err)
	}
	if c.Bool("check-config") {
		return opts.Config.WriteYAML(c.App.Writer)
	}
	if err := s.Listen(); err != nil {
		return exitWith(statusUsage, err)
	}
	return exitWith(s.Run())
}
