package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
)

const targetUsage = "NAME ADDRESS | [NAME] --host IP"

func disableCommand() *cli.Command {
	return &cli.Command{
		Name:      "disable",
		Category:  toZooKeeper,
		Usage:     "stop traffic to an instance or a host, until enable",
		ArgsUsage: targetUsage,
		Flags:     fleetFlags(noteFlags(hostFlag(), jsonFlag())...),
		Action:    func(c *cli.Context) error { return switchInstances(c, fleet.Disable) },
	}
}

func enableCommand() *cli.Command {
	return &cli.Command{
		Name:      "enable",
		Category:  toZooKeeper,
		Usage:     "undo disable",
		ArgsUsage: targetUsage,
		Flags:     fleetFlags(hostFlag(), byFlag(), jsonFlag()),
		Action:    func(c *cli.Context) error { return switchInstances(c, fleet.Enable) },
	}
}

func weightCommand() *cli.Command {
	return &cli.Command{
		Name:        "weight",
		Category:    toZooKeeper,
		Usage:       "override the weight of an instance or a host",
		ArgsUsage:   "NAME ADDRESS N | [NAME] --host IP N",
		Description: "N is a whole number, and an instance has 100 unless it says otherwise.\nGive reset for N to return to the instance's own weight.",
		Flags:       fleetFlags(noteFlags(hostFlag(), jsonFlag())...),
		Action:      setWeight,
	}
}

func noteFlags(own ...cli.Flag) []cli.Flag {
	return append(own,
		&cli.StringFlag{Name: "reason", Usage: "`TEXT` that status and instances --all show"},
		byFlag(), forceFlag())
}

func forceFlag() cli.Flag { return switchFlag("force", "even if no instance is left to take traffic") }

func suggestForce(err error) error {
	if errors.Is(err, fleet.ErrWouldEmpty) {
		return fmt.Errorf("%w; give --force if you mean that", err)
	}
	return err
}

func switchInstances(c *cli.Context, action fleet.Action) error {
	args, err := operands(c, 0, 2)
	if err != nil {
		return err
	}
	return override(c, args, fleet.Change{Action: action})
}

func setWeight(c *cli.Context) error {
	args, err := operands(c, 1, 3)
	if err != nil {
		return err
	}
	args, word := args[:len(args)-1], args[len(args)-1]
	if _, err := parseTarget(c, args); err != nil {
		return err
	}
	if word == "reset" {
		return override(c, args, fleet.Change{Action: fleet.ResetWeight})
	}
	weight, err := strconv.Atoi(word)
	if err != nil || weight < 0 || weight > format.MaxOwnWeight {
		return usageErrorf("%q is no weight; give a whole number from 0 to %d, or reset", word, format.MaxOwnWeight)
	}
	return override(c, args, fleet.Change{Action: fleet.SetWeight, Weight: weight})
}

func override(c *cli.Context, args []string, change fleet.Change) error {
	target, err := parseTarget(c, args)
	if err != nil {
		return err
	}
	if size := len(c.String("reason")); size > fleet.MaxNoteText {
		return usageErrorf("--reason has %d bytes, and the limit is %d", size, fleet.MaxNoteText)
	}
	change.Force = c.Bool("force")
	by := authorOf(c)
	change.Note = registry.NewNote(by.Who, c.String("reason"), by.At)
	change.Note.WholeHost = c.IsSet("host")
	return withFleet(c, func(ctx context.Context, r fleet.Reader) error {
		// A part that cannot be read must not keep the instances that were found in traffic.
		matches, unread := r.Select(ctx, target, net.DefaultResolver)
		if len(matches) == 0 {
			return unread
		}
		results, err := r.Apply(ctx, matches, change, by)
		err = suggestForce(err)
		if len(results) == 0 {
			return err
		}
		if err == nil && unread != nil && target.Port == 0 {
			err = fmt.Errorf("the host may have more instances: %w", unread)
		}
		defer noteOtherCallers(ctx, r, matches, change)
		return cmp.Or(printResults(c, results), err, stillDisabled(results, change))
	})
}

func printResults(c *cli.Context, results []fleet.Result) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, results)
	}
	rows := [][]string{{"SERVICE", "ADDRESS", "WAS", "OVERRIDE"}}
	for _, result := range results {
		row := func(text string) {
			rows = append(rows, []string{result.Service, result.Address, string(result.Was), text})
		}
		list := func(verb string, overrides []registry.Override) {
			for _, o := range overrides {
				row(verb + ": " + o.String())
			}
		}
		if len(result.Added)+len(result.Removed) == 0 {
			row("nothing to undo")
		}
		list("added", result.Added)
		list("removed", result.Removed)
		list("kept", result.Kept)
	}
	return printTable(c.App.Writer, rows)
}

// stillDisabled is the error of an enable that had no power over an instance.
func stillDisabled(results []fleet.Result, change fleet.Change) error {
	foreign := func(o registry.Override) bool { return o.Disabled && o.IsZero() }
	for _, result := range results {
		if change.Action == fleet.Enable && (slices.ContainsFunc(result.Kept, foreign) || (result.Was == members.Disabled && len(result.Removed) == 0 && !change.Note.WholeHost)) {
			return fmt.Errorf("%s at %s stays disabled, and not by `zksidecar disable`; `zksidecar instances %[1]s --all` gives the cause", result.Service, result.Address)
		}
	}
	return nil
}

// noteOtherCallers warns of the Java callers that an override does not reach.
func noteOtherCallers(ctx context.Context, r fleet.Reader, matches []fleet.Match, change fleet.Change) {
	if change.Action != fleet.Disable && change.Action != fleet.SetWeight {
		return
	}
	for _, m := range matches {
		for _, in := range m.Instances {
			if note := m.Service.NotObeyedBy(ctx, in); note != "" {
				r.Notify(note)
			}
		}
	}
}
