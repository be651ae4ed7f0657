package main

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/internal/api"
)

func drainCommand() *cli.Command {
	return &cli.Command{
		Name:     "drain",
		Category: throughSidecar,
		Usage:    "deregister, and return once callers have had the drain delay to notice",
		Description: "The drain ends with resume, a restart of the sidecar, or the service going down and up.\n" +
			"The command fails if ZooKeeper does not confirm the removal, or if another sidecar keeps the address registered.",
		Flags: sidecarFlags(hostServiceFlag(),
			&cli.BoolFlag{Name: "final", Usage: "only resume or a restart of the sidecar ends the drain; for a preStop hook", DisableDefaultText: true}),
		Action: func(c *cli.Context) error {
			if err := sidecarAction(warnOfDrainingAll)(c); err != nil {
				return err
			}
			return controlAction(http.MethodPost, "/v1/drain", "Drained; it is safe to stop the service.")(c)
		},
	}
}

func warnOfDrainingAll(c *cli.Context, client api.Client) error {
	if c.IsSet("service") {
		return nil
	}
	status, err := fetchStatus(c.Context, client)
	var names []string
	for _, s := range status.Services {
		if !slices.Contains(names, s.Name) {
			names = append(names, s.Name)
		}
	}
	if len(names) > 1 {
		notice("draining every service of this sidecar: %s. To drain one, give --service", strings.Join(names, ", "))
	}
	return err
}

func hostServiceFlag() cli.Flag {
	return &cli.StringFlag{Name: "service", Usage: "only the host service of this `NAME`", DefaultText: "all"}
}

// controlAction is the action that passes --service, --reason and --final to a route.
func controlAction(method, path, success string) cli.ActionFunc {
	return sidecarAction(func(c *cli.Context, client api.Client) error {
		query := url.Values{}
		for _, name := range []string{"service", "reason", "final"} {
			if c.IsSet(name) {
				query.Set(name, c.String(name))
			}
		}
		if err := awaitSidecar(c.Context, client); err != nil {
			return err
		}
		if err := client.Do(c.Context, method, path, query); err != nil {
			return err
		}
		_, err := fmt.Fprintln(c.App.Writer, success)
		return err
	})
}
