package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/fleet"
)

const maxFleetFileMiB = 32

func exportCommand() *cli.Command {
	return &cli.Command{
		Name:     "export",
		Category: toZooKeeper,
		Usage:    "print all policies and overrides as YAML, for git and for apply",
		Flags:    fleetFlags(),
		Action:   export,
	}
}

func export(c *cli.Context) error {
	if _, err := operands(c, 0, 0); err != nil {
		return err
	}
	return withEnsembles(c, needAll, func(ctx context.Context, r fleet.Reader) error {
		text, err := r.Export(ctx)
		if err != nil {
			return fmt.Errorf("the file would be incomplete: %w", err)
		}
		_, err = c.App.Writer.Write(text)
		return err
	})
}

func applyCommand() *cli.Command {
	return &cli.Command{
		Name:      "apply",
		Category:  toZooKeeper,
		Usage:     "make the policies and overrides match a file that export wrote",
		ArgsUsage: "FILE",
		Description: "It checks the whole file first, and prints and writes only what differs. FILE may be - for standard input.\n" +
			"A policy in the file replaces that service's policy as a whole.",
		Flags: fleetFlags(
			switchFlag("dry-run", "print the difference, and write nothing"),
			switchFlag("prune", "also remove the policies and overrides that the file does not have"),
			forceFlag(), byFlag(), jsonFlag()),
		Action: apply,
	}
}

func apply(c *cli.Context) error {
	args, err := operands(c, 1, 1)
	if err != nil {
		return err
	}
	file, err := readFleetFile(args[0])
	if err != nil {
		return usageErrorf("%w", err)
	}
	opts := fleet.ApplyOptions{DryRun: c.Bool("dry-run"), Prune: c.Bool("prune"), Force: c.Bool("force"), By: authorOf(c)}
	return withFleet(c, func(ctx context.Context, r fleet.Reader) error {
		differences, err := r.ApplyFile(ctx, file, opts)
		switch {
		case len(differences) == 0 && err != nil:
			return suggestForce(err)
		case len(differences) == 0 && !c.Bool("json"):
			return printLine(c, "Nothing to change.")
		case opts.DryRun:
			defer r.Notify("this is a dry run, so nothing was written")
		case err != nil:
			err = fmt.Errorf("only the changes above are sure to be written: %w", suggestForce(err))
		}
		return cmp.Or(printList(c, differences, withEnsembleColumn(r, "SERVICE", "CHANGE"), func(d fleet.Difference) []string {
			return withEnsembleCell(r, d.Ensembles, d.Service, d.Change)
		}), err)
	})
}

func readFleetFile(name string) (fleet.File, error) {
	path := name
	if name == "-" {
		name, path = "standard input", "/dev/stdin"
	}
	text, err := config.ReadTextUpTo(path, maxFleetFileMiB)
	if err != nil {
		return nil, err
	}
	return fleet.ParseFile(name, text)
}
