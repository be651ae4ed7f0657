package main

import (
	"bufio"
	"context"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/coordination"
)

func idCommand() *cli.Command {
	return &cli.Command{
		Name:        "id",
		Category:    coordinating,
		Usage:       "print 64-bit IDs that only grow and never repeat",
		Description: "The IDs have gaps. For numbers in a row, use a counter.",
		ArgsUsage:   "PATH",
		Flags:       zooKeeperFlags(numberFlag("count", "how many", 1, 1, coordination.MaxIDs)),
		Action:      pathAction(checkRecipePath, printIDs),
	}
}

func printIDs(ctx context.Context, c *cli.Context, conn *connection, path string) error {
	ids, err := coordination.NextIDs(ctx, conn.session, path, c.Int("count"))
	if err != nil {
		return err
	}
	out := bufio.NewWriter(c.App.Writer)
	for _, id := range ids {
		fmt.Fprintln(out, id)
	}
	return out.Flush()
}
