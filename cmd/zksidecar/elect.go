package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/coordination"
)

func electCommand() *cli.Command {
	return &cli.Command{
		Name:      "elect",
		Category:  coordinating,
		Usage:     "run a command while leading an election, or print the leader",
		ArgsUsage: "PATH [-- COMMAND...]",
		Description: "The election is Curator's LeaderLatch. The command gets a fencing token in ZKSIDECAR_FENCE.\n" +
			"If the lead is in doubt, the command and its descendants are stopped, and this candidate rejoins the election.\n" +
			"When the command exits by itself, the lead passes on and so does its exit status.",
		Flags: zooKeeperFlags(idFlag(), jsonFlag()),
		Action: func(c *cli.Context) error {
			if _, command := splitArgs(c); command == nil {
				return pathAction(checkRecipePath, printLeader)(c)
			}
			return wrapperAction(elect)(c)
		},
	}
}

func elect(c *cli.Context, w *wrapper) error {
	for {
		held, err := w.acquire(c, coordination.Latch)
		if err != nil {
			return err
		}
		w.notice("leading %s", w.path)
		outcome := w.runHolding(held)
		if w.StopRequested || !errors.Is(outcome, coordination.ErrLost) {
			return finish(c.Context, w, held, outcome)
		}
		w.notice("%v; rejoining the election", outcome)
		if err := w.release(c.Context, held); err != nil {
			return err
		}
	}
}

func printLeader(ctx context.Context, c *cli.Context, conn *connection, path string) error {
	status, err := coordination.Lock{Recipe: coordination.Latch, Path: path}.Status(ctx, conn.session)
	switch {
	case err != nil:
		return err
	case c.Bool("json"):
		return printJSON(c.App.Writer, status)
	case !status.Held:
		return fmt.Errorf("nobody leads %s", path)
	default:
		return printLine(c, status.Holder)
	}
}
