package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/handover"
)

func upgradeCommand() *cli.Command {
	return &cli.Command{
		Name:     "upgrade",
		Category: throughSidecar,
		Usage:    "hand the running sidecar over to the binary that is now at its path",
		Description: "The new process reads the settings again, and takes over the ports and the registrations when it is ready.\n" +
			"The old one finishes what it has open, for at most an hour. If the new one fails, the old one goes on.",
		Flags: sidecarFlags(&cli.BoolFlag{Name: "force", Usage: "go on even if the new settings lose instances that are in use", DisableDefaultText: true}),
		Action: func(c *cli.Context) error {
			if _, err := operands(c, 0, 0); err != nil {
				return err
			}
			client, err := sidecarClient(c)
			if err != nil {
				// A mistake in the file fails an upgrade alike, whichever process finds it.
				_, message := exitStatus(err)
				return errors.New(message)
			}
			if err := awaitSidecar(c.Context, client); err != nil {
				return err
			}
			query := url.Values{"force": {strconv.FormatBool(c.Bool("force"))}}
			upgraded, err := api.FetchWith[api.Upgraded](c.Context, client, http.MethodPost, "/v1/upgrade", query)
			if apiErr, ok := errors.AsType[*api.Error](err); ok && apiErr.Status == http.StatusNotFound {
				return errors.New("the running sidecar is of a version that has no upgrade; restart it")
			} else if err != nil {
				return err
			}
			printUpgrade(c.App.Writer, upgraded, c.App.Version)
			return nil
		},
	}
}

func printUpgrade(w io.Writer, u api.Upgraded, ownVersion string) {
	binary := printable(cmp.Or(u.Binary, "the binary that it was started from"))
	outcome := fmt.Sprintf("Upgraded from %s to %s.", printable(u.OldVersion), printable(u.Version))
	if u.Version == u.OldVersion {
		outcome = fmt.Sprintf("The version has not changed: the sidecar runs %s, which is %s.", binary, printable(u.Version))
	}
	fmt.Fprintf(w, "%s Process %d serves, and %d exits when it has finished what is open.\n", outcome, u.PID, u.OldPID)
	if ownVersion != u.Version {
		fmt.Fprintf(w, "This command is %s, which is %s. For the sidecar to run that version, replace %s.\n", handover.OwnPath(), ownVersion, binary)
	}
}

func launcherCommand() *cli.Command {
	return &cli.Command{Name: handover.LauncherCommand, Hidden: true, Action: func(c *cli.Context) error {
		_, args := splitArgs(c)
		return handover.RunLauncher(args)
	}}
}

// predecessorKey is the context's key for the connection to a sidecar that has started this process.
type predecessorKey struct{}

// runAsSuccessor runs the app. If a sidecar has started it for an upgrade, that is told of
// any failure, even a flag that this version lacks.
func runAsSuccessor(app *cli.App, args []string) error {
	predecessor, err := handover.Accept(app.Version)
	if err != nil {
		return err
	}
	err = app.RunContext(context.WithValue(context.Background(), predecessorKey{}, predecessor), args)
	if _, message := exitStatus(err); predecessor != nil && message != "" {
		predecessor.Fail(errors.New(message))
	}
	return err
}
