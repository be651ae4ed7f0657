package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/zksidecar/zksidecar/base/wait"
	"github.com/zksidecar/zksidecar/internal/api"
)

const clearScreen = "\x1b[H\x1b[2J"

func topCommand() *cli.Command {
	return &cli.Command{
		Name:        "top",
		Category:    throughSidecar,
		Usage:       "show the rate, failures and latency of each service and instance that this sidecar calls",
		Description: "Each second it shows the last 10 s, the worst first. With --json it prints them once.",
		ArgsUsage:   "[NAME]",
		Flags:       sidecarFlags(jsonFlag()),
		Action:      trafficAction(showTop),
	}
}

// trafficAction is the action of a command that takes a service's name or none, and runs until Ctrl-C.
func trafficAction(act func(context.Context, *cli.Context, api.Client, url.Values) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		names, err := operands(c, 0, 1)
		if err != nil {
			return err
		}
		client, err := sidecarClient(c)
		if err != nil {
			return err
		}
		ctx, cancel := untilInterrupted(c)
		defer cancel()
		if err := act(ctx, c, client, url.Values{"service": names}); ctx.Err() == nil {
			return err
		}
		return nil
	}
}

func showTop(ctx context.Context, c *cli.Context, client api.Client, query url.Values) error {
	query.Set("totals", strconv.FormatBool(!c.Bool("json")))
	for {
		fetching, cancel := context.WithTimeout(ctx, apiTimeout)
		rows, err := api.FetchWith[[]api.TopRow](fetching, client, http.MethodGet, "/v1/top", query)
		cancel()
		if err != nil {
			return err
		}
		if c.Bool("json") {
			return printJSON(c.App.Writer, rows)
		}
		if _, err := c.App.Writer.Write(topScreen(rows)); err != nil {
			return err
		}
		if !wait.Sleep(ctx, time.Second) {
			return nil
		}
	}
}

// topScreen replaces a terminal's content, and fits in it. Other output gets one table after another.
func topScreen(rows []api.TopRow) []byte {
	var screen bytes.Buffer
	shown, end := len(rows), "\n"
	if size, err := unix.IoctlGetWinsize(int(os.Stdout.Fd()), unix.TIOCGWINSZ); err == nil && size.Row > 0 {
		const otherLines = 4
		shown, end = min(shown, max(int(size.Row)-otherLines, 1)), ""
		screen.WriteString(clearScreen)
	}
	fmt.Fprintf(&screen, "The last 10 s at %s\n", time.Now().Format(time.TimeOnly))
	table := [][]string{{"SERVICE", "RATE", "FAILURES", "P50", "P99", "OPEN", "STATE"}}
	for _, row := range rows[:shown] {
		table = append(table, topCells(row))
	}
	if len(rows) == 0 {
		table = [][]string{{"No request has come through the balancer. Callers that use DNS are not counted."}}
	}
	_ = printTable(&screen, table) // a buffer takes everything
	if shown < len(rows) {
		fmt.Fprintf(&screen, "And %d more. Give a service's name, or --json.\n", len(rows)-shown)
	}
	screen.WriteString(end)
	return screen.Bytes()
}

func topCells(row api.TopRow) []string {
	name, failures, p50, p99 := cmp.Or(row.Service, "(no service)"), "0", "-", "-"
	if row.Address.IsValid() {
		name = "  " + row.Address.String()
	}
	if row.Failures > 0 {
		failures = fmt.Sprintf("%d (%.1f%%)", row.Failures, 100*float64(row.Failures)/float64(row.Requests))
	}
	if row.Requests > 0 {
		p50 = briefDuration(time.Duration(row.P50 * float64(time.Millisecond)))
		p99 = briefDuration(time.Duration(row.P99 * float64(time.Millisecond)))
	}
	return []string{name, fmt.Sprintf("%.1f/s", row.Rate), failures, p50, p99, strconv.FormatInt(row.Open, 10), cmp.Or(row.Status().String(), "-")}
}

// briefDuration has about three digits.
func briefDuration(d time.Duration) string {
	switch ms := float64(d) / float64(time.Millisecond); {
	case ms < 10:
		return fmt.Sprintf("%.2fms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.0fms", ms)
	default:
		return d.Round(10 * time.Millisecond).String()
	}
}
