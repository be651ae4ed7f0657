package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/fleet"
)

func hostFlag() cli.Flag {
	return &cli.StringFlag{Name: "host", Usage: "every instance at this `IP` address or host name"}
}

// parseTarget reads "NAME ADDRESS", or --host with an optional NAME.
func parseTarget(c *cli.Context, args []string) (fleet.Target, error) {
	var name, address string
	switch onHost := c.IsSet("host"); {
	case onHost && len(args) == 0:
		address = c.String("host")
	case onHost && len(args) == 1 && args[0] != "":
		name, address = args[0], c.String("host")
	case !onHost && len(args) == 2 && args[0] != "":
		name, address = args[0], args[1]
	default:
		return fleet.Target{}, wrongArguments(c)
	}
	target, err := fleet.ParseTarget(catalog.PlainName(name, usualDomains), address)
	switch {
	case err != nil:
		return target, usageErrorf("%w", err)
	case c.IsSet("host") && target.Port != 0:
		return target, usageErrorf("--host takes no port; give --host %s, or NAME and ADDRESS", target.Host)
	}
	return target, nil
}

// printList writes items as a JSON array, or as a table with a row for each.
func printList[T any](c *cli.Context, items []T, header []string, row func(T) []string) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, append([]T{}, items...))
	}
	rows := [][]string{header}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return printTable(c.App.Writer, rows)
}

// incomplete turns the error of a read that gave only a part into that of its command.
func incomplete(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the list is incomplete: %w", err)
}
