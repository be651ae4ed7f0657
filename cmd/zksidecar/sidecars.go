package main

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/admin"
	"github.com/zksidecar/zksidecar/internal/fleet"
)

func sidecarsCommand() *cli.Command {
	return &cli.Command{
		Name:     "sidecars",
		Category: toZooKeeper,
		Usage:    "list the running sidecars, with their versions and services",
		Flags:    fleetFlags(jsonFlag()),
		Action:   listSidecars,
	}
}

func listSidecars(c *cli.Context) error {
	if _, err := operands(c, 0, 0); err != nil {
		return err
	}
	return withFleet(c, func(ctx context.Context, r fleet.Reader) error {
		sidecars, err := r.Sidecars(ctx)
		if len(sidecars) == 0 && err != nil {
			return err
		}
		return cmp.Or(printList(c, sidecars, withEnsembleColumn(r, "HOST", "VERSION", "ZONE", "UP", "FOLLOWS", "SERVICES"), func(s fleet.Sidecar) []string {
			follows := strconv.Itoa(len(s.Follows))
			if s.FollowsAll {
				follows = "all"
			}
			var services []string
			for _, service := range s.Services {
				services = append(services, strings.TrimSuffix(service.Name+"@"+service.Address, "@"))
			}
			return withEnsembleCell(r, []string{s.Home}, s.Host, s.Version, cmp.Or(s.Zone, "-"), admin.Age(time.Since(s.Started)), follows, strings.Join(services, " "))
		}), incomplete(err))
	})
}

func callersCommand() *cli.Command {
	return &cli.Command{
		Name:      "callers",
		Category:  toZooKeeper,
		Usage:     "list the sidecars and Dubbo consumers that follow a service",
		ArgsUsage: "NAME",
		Flags:     fleetFlags(jsonFlag()),
		Action:    listCallers,
	}
}

func listCallers(c *cli.Context) error {
	args, err := operands(c, 1, 1)
	if err != nil {
		return err
	}
	return withFleet(c, func(ctx context.Context, r fleet.Reader) error {
		name, err := r.Find(ctx, catalog.PlainName(args[0], usualDomains))
		if err != nil {
			return err
		}
		sidecars, sidecarsErr := r.Sidecars(ctx)
		callers, consumersErr := r.Callers(ctx, name, sidecars)
		err = printList(c, callers, withEnsembleColumn(r, "HOST", "KIND", "VERSION", "ZONE", "SERVICES"), func(caller fleet.Caller) []string {
			services := strings.Join(caller.Services, " ")
			if caller.FollowsAll {
				services = strings.TrimSpace(services + " (follows every service)")
			}
			return withEnsembleCell(r, caller.Ensembles, caller.Host, caller.Kind, cmp.Or(caller.Version, "-"), cmp.Or(caller.Zone, "-"), services)
		})
		return cmp.Or(err, incomplete(cmp.Or(sidecarsErr, consumersErr)))
	})
}
