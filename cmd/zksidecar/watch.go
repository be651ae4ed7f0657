package main

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/api"
)

func watchCommand() *cli.Command {
	return &cli.Command{
		Name:     "watch",
		Category: toZooKeeper,
		Usage:    "print each change to a service's instances, or keep a file up to date with them",
		Description: "With --json, each line is the whole list. A service that is not there yet is waited for.\n" +
			"With --template, COMMAND runs at the start and each time that the result has changed, for example: nginx -s reload",
		ArgsUsage: "NAME [-- COMMAND...]",
		Flags: fleetFlags(jsonFlag(),
			&cli.StringFlag{Name: "template", Usage: "`FILE` in Go's text/template language, filled in from .Instances", TakesFile: true},
			&cli.StringFlag{Name: "file", Usage: "`FILE` to replace atomically with the template's result, before COMMAND runs", TakesFile: true},
			commandTimeoutFlag(),
			&cli.BoolFlag{Name: "once", Usage: "fill in the template once, and exit", DisableDefaultText: true},
		),
		Action: func(c *cli.Context) error {
			switch args, command := splitArgs(c); {
			case c.IsSet("template"):
				return watchTemplate(c)
			case c.IsSet("file") || c.IsSet("command-timeout") || c.Bool("once") || len(args) > 0 && len(command) > 0:
				return usageErrorf("--file, --once and a command need --template")
			default:
				return registryAction(1, needAnyForNow, watchService)(c)
			}
		},
	}
}

func watchService(ctx context.Context, c *cli.Context, view registryView, args []string) error {
	name := catalog.PlainName(args[0], usualDomains)
	var shown *api.Service
	for {
		changed := view.catalog.Changed()
		now := api.Service{Name: name, Instances: []api.Instance{}}
		chosen, err := view.resolve(ctx, name)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil && shown == nil && chosen.Snapshot.Problem != "":
			return errors.New(chosen.Snapshot.Problem)
		case err == nil:
			now = api.NewService(chosen)
		case errors.Is(err, catalog.ErrUnavailable) && shown == nil:
			return err
		}
		if shown == nil || now.Stale != shown.Stale || !reflect.DeepEqual(now.Instances, shown.Instances) {
			if err := printChange(c, shown, now); err != nil {
				return err
			}
			shown = &now
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func printChange(c *cli.Context, before *api.Service, now api.Service) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, now)
	}
	if before == nil {
		before = &api.Service{}
	}
	lines := slices.Concat(missingFrom(now, *before, "-"), missingFrom(*before, now, "+"))
	summary := "= " + spelling.Plural(len(now.Instances), "instance")
	if now.Stale {
		summary += ", as last known: ZooKeeper is unreachable"
	}
	for _, line := range append(lines, summary) {
		if _, err := fmt.Fprintln(c.App.Writer, time.Now().Format(time.TimeOnly), printable(line)); err != nil {
			return err
		}
	}
	return nil
}

// missingFrom gives a line for each instance of other that list does not have.
func missingFrom(list, other api.Service, sign string) (lines []string) {
	line := func(in api.Instance) string {
		return strings.TrimSpace(sign + " " + strings.Join(instanceRow(in), " "))
	}
	has := map[string]bool{}
	for _, in := range list.Instances {
		has[line(in)] = true
	}
	for _, in := range other.Instances {
		if !has[line(in)] {
			lines = append(lines, line(in))
		}
	}
	return lines
}
