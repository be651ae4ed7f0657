package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/api"
)

func servicesCommand() *cli.Command {
	return &cli.Command{
		Name:     "services",
		Category: toZooKeeper,
		Usage:    "list the services in the registry",
		Flags: fleetFlags(jsonFlag(),
			&cli.BoolFlag{Name: "long", Usage: "also count the instances by state, and give each policy", DisableDefaultText: true}),
		Action: func(c *cli.Context) error {
			if c.Bool("long") {
				return listServicesLong(c)
			}
			return registryAction(0, needAny, listServices)(c)
		},
	}
}

func listServices(ctx context.Context, c *cli.Context, view registryView, _ []string) error {
	// No service has this name. Asking for it waits for the list of names.
	if _, err := view.lookup(ctx, ""); errors.Is(err, catalog.ErrUnavailable) {
		return err
	}
	names, _ := view.catalog.Names()
	if c.Bool("json") {
		if err := printJSON(c.App.Writer, api.NewServices(names)); err != nil {
			return err
		}
	} else {
		for _, name := range names {
			fmt.Fprintln(c.App.Writer, printable(name))
		}
	}
	for _, collision := range view.catalog.Collisions() {
		fmt.Fprintf(c.App.ErrWriter, "note: %q share the DNS name %s, and only the first gets it\n", collision.Names, collision.DNSName)
	}
	if problem := view.catalog.Problem(); problem != "" {
		return fmt.Errorf("the list is incomplete: %s", problem)
	}
	return nil
}
