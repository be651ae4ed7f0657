package main

import (
	"context"
	"net/http"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/internal/admin"
)

func probeCommand() *cli.Command {
	return &cli.Command{
		Name:     "probe",
		Category: throughSidecar,
		Usage:    "exit 0 if the sidecar is up, whatever ZooKeeper or the service does",
		Flags:    sidecarFlags(),
		Action: sidecarAction(func(c *cli.Context, client admin.Client) error {
			ctx, cancel := context.WithTimeout(c.Context, quickAnswer)
			defer cancel()
			return client.Do(ctx, http.MethodGet, "/healthz", nil)
		}),
	}
}
