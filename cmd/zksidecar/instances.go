package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/api"
)

// usualDomains may follow a name on the command line, as they do in DNS.
var usualDomains = []string{"zk.local", "zk.internal"}

func instancesCommand() *cli.Command {
	return &cli.Command{
		Name:      "instances",
		Category:  toZooKeeper,
		Usage:     "list the instances of a service, which may have selectors in front",
		ArgsUsage: "NAME | [NAME] --all | [NAME] --host IP",
		Flags: fleetFlags(jsonFlag(), hostFlag(),
			&cli.BoolFlag{Name: "all", Usage: "also the sick and the disabled, with the cause", DisableDefaultText: true}),
		Action: func(c *cli.Context) error {
			if c.Bool("all") || c.IsSet("host") {
				return listAllInstances(c)
			}
			return registryAction(1, needAny, listInstances)(c)
		},
	}
}

func listInstances(ctx context.Context, c *cli.Context, view registryView, args []string) error {
	chosen, err := view.lookup(ctx, catalog.PlainName(args[0], usualDomains))
	if err != nil {
		return fmt.Errorf("%s: %w", args[0], err)
	}
	service, followed := api.NewService(chosen), api.NewFollowed(chosen.Snapshot)
	if chosen.Snapshot.FallsBack() {
		resolved, _ := view.resolve(ctx, chosen.Snapshot.Name) // without it there is only no note
		followed.SetFallback(resolved)
	}
	if c.Bool("json") {
		err = printJSON(c.App.Writer, service)
	} else {
		rows := [][]string{{"ADDRESS", "PROTOCOL", "WEIGHT", "LABELS"}}
		for _, in := range service.Instances {
			rows = append(rows, instanceRow(in))
		}
		err = printTable(c.App.Writer, rows)
	}
	if followed.Problem != "" {
		return errors.New("the list is incomplete: " + followed.Problem)
	}
	if followed.Policy != nil {
		fmt.Fprintln(c.App.ErrWriter, "note: the policy is", printable(followed.Policy.String()))
	}
	remarks := warnings(followed)
	for _, line := range leftOut(api.NewExcluded(chosen)) {
		remarks = append(remarks, "left out: "+line)
	}
	for _, rule := range followed.NotObeyed() {
		remarks = append(remarks, rule.NotObeyed())
	}
	for _, remark := range remarks {
		fmt.Fprintln(c.App.ErrWriter, "note:", printable(remark))
	}
	return err
}

func instanceRow(in api.Instance) []string {
	return []string{in.AddrPort().String(), in.Protocol, strconv.Itoa(in.Weight), strings.Join(in.Labels(), " ")}
}

// warnings says what is unusual about a service's listing.
func warnings(f api.Followed) (notes []string) {
	if f.Stale {
		notes = append(notes, fmt.Sprintf("stale for %v", time.Since(f.StaleSince).Round(time.Second)))
	}
	if f.Fallback != "" {
		notes = append(notes, "fallback: its traffic goes to "+f.Fallback)
	}
	if n := len(f.LastResort); n > 0 {
		notes = append(notes, "last resort: HTTP goes to "+spelling.Plural(n, "instance")+" that left the registry")
	}
	for _, skipped := range f.Skipped() {
		if skipped.Nodes > 0 {
			notes = append(notes, skipped.String())
		}
	}
	if f.Problem != "" {
		notes = append(notes, f.Problem)
	}
	if f.PolicyProblem != "" {
		notes = append(notes, f.PolicyProblem)
	}
	return notes
}
