package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/internal/api"
)

func reloadCommand() *cli.Command {
	return &cli.Command{
		Name:     "reload",
		Category: throughSidecar,
		Usage:    "read the sidecar's settings again, and apply them under traffic",
		Flags:    sidecarFlags(),
		Action: sidecarAction(func(c *cli.Context, client api.Client) error {
			if err := awaitSidecar(c.Context, client); err != nil {
				return err
			}
			reloaded, err := api.Fetch[api.Reloaded](c.Context, client, http.MethodPost, "/v1/reload")
			if apiErr, ok := errors.AsType[*api.Error](err); ok && apiErr.Status == http.StatusUnprocessableEntity {
				return usageErrorf("%w (the old settings stay)", err)
			} else if err != nil {
				return err
			}
			what := spelling.Plural(reloaded.Services, "service")
			if reloaded.Services == 0 {
				what = "the settings" // "0 services" would read as if nothing had happened
			}
			fmt.Fprintf(c.App.Writer, "Reloaded %s.\n", what)
			switch names := strings.Join(reloaded.NeedRestart, ", "); {
			case names != "" && reloaded.Upgradable:
				fmt.Fprintf(c.App.Writer, "These need a new process, and `zksidecar upgrade` will apply them: %s.\n", names)
			case names != "":
				fmt.Fprintf(c.App.Writer, "These apply only after a restart: %s.\n", names)
			}
			return nil
		}),
	}
}
