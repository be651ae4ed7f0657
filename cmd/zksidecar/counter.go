package main

import (
	"context"
	"math"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/coordination"
)

func counterCommand() *cli.Command {
	return &cli.Command{
		Name:        "counter",
		Category:    coordinating,
		Usage:       "read or add to a shared counter",
		Description: "The counter is Curator's DistributedAtomicLong or DistributedAtomicInteger. A missing one is 0.",
		Subcommands: []*cli.Command{{
			Name:      "get",
			Usage:     "print the value",
			ArgsUsage: "PATH",
			Flags:     zooKeeperFlags(),
			Action:    pathAction(checkRecipePath, getCounter),
		}, {
			Name:        "add",
			Usage:       "add to the value, and print the sum",
			Description: "An add is never applied twice. Exit status 3 says that it may or may not have been applied.",
			ArgsUsage:   "PATH",
			Flags: zooKeeperFlags(
				numberFlag("by", "what to add; it may be negative", 1, math.MinInt64, math.MaxInt64),
				&cli.StringFlag{Name: "bits", Usage: "`32|64`: width of a new counter; one that exists keeps its own", Value: "64", Action: checkBits}),
			Action: pathAction(checkRecipePath, addToCounter),
		}},
	}
}

func checkBits(_ *cli.Context, bits string) error {
	if bits != "32" && bits != "64" {
		return usageErrorf("--bits must be 32 or 64; it is %q", bits)
	}
	return nil
}

func getCounter(ctx context.Context, c *cli.Context, conn *connection, path string) error {
	value, err := coordination.Counter{Path: path}.Get(ctx, conn.session)
	if err != nil {
		return err
	}
	return printLine(c, value)
}

func addToCounter(ctx context.Context, c *cli.Context, conn *connection, path string) error {
	sum, err := coordination.Counter{Path: path, Narrow: c.String("bits") == "32"}.Add(ctx, conn.session, c.Int64("by"))
	if err != nil {
		return err
	}
	return printLine(c, sum)
}
