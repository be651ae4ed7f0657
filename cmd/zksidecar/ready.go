package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/internal/api"
)

func readyCommand() *cli.Command {
	return &cli.Command{
		Name:        "ready",
		Category:    throughSidecar,
		Usage:       "exit 0 once ZooKeeper has been read, and each service is registered or a standby",
		Description: "A later outage, failed check or drain does not change the answer.",
		Flags:       sidecarFlags(durationFlag("wait", fmt.Sprintf("wait until the sidecar is ready; after this long the exit status is %d", statusTimeout), "", 0)),
		Action:      sidecarAction(awaitReady),
	}
}

// awaitReady also waits for a sidecar that does not listen yet.
func awaitReady(c *cli.Context, client api.Client) error {
	for deadline := time.Now().Add(c.Duration("wait")); ; time.Sleep(100 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(c.Context, apiTimeout)
		err := client.Do(ctx, http.MethodGet, "/readyz", nil)
		cancel()
		if err == nil || !c.IsSet("wait") {
			return err
		}
		if time.Now().After(deadline) {
			return exitWith(statusTimeout, fmt.Errorf("after %v: %w", c.Duration("wait"), err))
		}
	}
}
