package main

import (
	"cmp"
	"context"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/internal/fleet"
)

func historyCommand() *cli.Command {
	return &cli.Command{
		Name:      "history",
		Category:  toZooKeeper,
		Usage:     "list the last 50 changes to a service's policy and overrides, and its promotions",
		ArgsUsage: "NAME",
		Flags:     fleetFlags(jsonFlag()),
		Action:    listHistory,
	}
}

func listHistory(c *cli.Context) error {
	args, err := operands(c, 1, 1)
	if err != nil {
		return err
	}
	return withRemembered(c, args[0], func(ctx context.Context, r fleet.Reader, service string) error {
		entries, err := r.History(ctx, service)
		if len(entries) == 0 && err != nil {
			return err
		}
		if c.Bool("json") {
			return cmp.Or(printJSON(c.App.Writer, append([]fleet.Entry{}, entries...)), incomplete(err))
		}
		rows := [][]string{withEnsembleColumn(r, "WHEN", "WHO", "COMMAND", "CHANGE")}
		for _, entry := range entries {
			for _, change := range entry.Changes {
				rows = append(rows, withEnsembleCell(r, entry.Ensembles, entry.At.Format(time.RFC3339), entry.Who, entry.Command, change))
			}
		}
		return cmp.Or(printTable(c.App.Writer, rows), incomplete(err))
	})
}
