package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/internal/admin"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/session"
)

// apiTimeout is how long a sidecar gets for a route that waits on nothing.
const apiTimeout = 5 * time.Second

// briefEvents is how many events are printed. The page and --json have more.
const briefEvents = 5

// briefNotices is how many problems are printed under the headline.
const briefNotices = 10

// briefStates is how many of a followed service's instances get a row for their state.
const briefStates = 10

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:     "status",
		Category: throughSidecar,
		Usage:    "say whether this instance is getting traffic, and if not, why not",
		Flags:    sidecarFlags(jsonFlag()),
		Action: sidecarAction(func(c *cli.Context, client api.Client) error {
			status, err := fetchStatus(c.Context, client)
			if err != nil {
				return err
			}
			if c.Bool("json") {
				return printJSON(c.App.Writer, status)
			}
			printNotices(c.App.Writer, status)
			return printTable(c.App.Writer, statusRows(status))
		}),
	}
}

func printNotices(w io.Writer, status api.Status) {
	headline, others := status.Notices()
	fmt.Fprintln(w, printable(headline.Text))
	for _, notice := range others[:min(len(others), briefNotices)] {
		fmt.Fprintln(w, printable(notice.Text))
	}
	if more := len(others) - briefNotices; more > 0 {
		fmt.Fprintf(w, "And %s.\n", spelling.Plural(more, "more problem"))
	}
	fmt.Fprintln(w)
}

func fetchStatus(ctx context.Context, client api.Client) (api.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	return api.Fetch[api.Status](ctx, client, http.MethodGet, "/v1/status")
}

func statusRows(status api.Status) (rows [][]string) {
	row := func(label, format string, args ...any) {
		rows = append(rows, []string{label, fmt.Sprintf(format, args...)})
	}
	for _, service := range status.Services {
		row("Service", "%s, %s, %s on port %d, weight %d", service.Name, service.Status, service.Protocol, service.Port, service.Weight)
		if service.Container != "" {
			row("  container", "%s", service.Container)
		}
		for _, check := range service.Checks {
			row("  check", "%s is %s: %s", check.Check, check.Health, cmp.Or(check.Output, "no output"))
		}
		for _, node := range service.Nodes {
			row("  node", "%s for %s", node, service.Address)
		}
		if service.Override != "" {
			row("  rule", "%s", service.Override)
		}
		if service.Problem != "" {
			row("  problem", "%s", service.Problem)
		}
	}
	for _, pid := range status.Draining {
		row("Upgrade", "process %d is finishing what it had open, and %d serves", pid, status.PID)
	}
	if status.Ensembles == nil {
		row("ZooKeeper", "%s", describeSession(status.Session))
	}
	for _, e := range status.Ensembles {
		row("Ensemble", "%s, %s", e.Name, describeSession(e.Session))
	}
	if status.RegistryProblem != "" {
		row("  problem", "%s", status.RegistryProblem)
	}
	for _, c := range status.Collisions {
		row("  problem", "%q share the DNS name %s, and only the first gets it", c.Names, c.DNSName)
	}
	if status.Lane != "" {
		row("Lane", "%s, for its services and for calls that name no other", status.Lane)
	}
	if status.Zone != "" {
		row("Zone", "%s, which traffic stays in while enough instances are there", status.Zone)
	}
	for _, followed := range status.Followed {
		row("Follows", "%s: %s", followed.Name, strings.Join(append(summarize(followed), warnings(followed)...), ", "))
		for _, s := range followed.States[:min(len(followed.States), briefStates)] {
			row("  "+string(s.State), "%s", strings.TrimSpace(s.Address+" "+s.Reason()))
		}
		if more := len(followed.States) - briefStates; more > 0 {
			row("", "and %d more, which --json lists", more)
		}
		rows = append(rows, routingRows(followed)...)
		rows = append(rows, policyRows(followed)...)
		for _, override := range followed.Overrides {
			row("  override", "%s: %s", override.Address, override)
		}
	}
	label := "Events"
	for _, event := range status.Events[:min(len(status.Events), briefEvents)] {
		words := []string{event.Message}
		for _, detail := range event.Details {
			words = append(words, detail.Key+"="+detail.Value)
		}
		row(label, "%s ago: %s", admin.Age(time.Since(event.Time)), strings.Join(words, " "))
		label = ""
	}
	return rows
}

func describeSession(zk api.Session) string {
	if zk.State != session.Connected {
		return fmt.Sprintf("%s for %v: %s", zk.State, time.Since(zk.Since).Round(time.Second), zk.Problem)
	}
	watches := ""
	if zk.Watches != "" {
		watches = fmt.Sprintf(", %s watches", zk.Watches)
	}
	return fmt.Sprintf("connected to %s, session %s, timeout %v%s", zk.Server, zk.ID, zk.Timeout(), watches)
}

// summarize sums up a service's instances, and what the balancer has sent them.
func summarize(f api.Followed) []string {
	facts := []string{spelling.Plural(len(f.Instances), "instance")}
	var requests, failures, serverErrors uint64
	for _, t := range f.Traffic {
		requests += t.Requests
		failures += t.Failures
		serverErrors += t.ServerErrors
	}
	if requests > 0 {
		facts = append(facts, fmt.Sprintf("%s (%d failed)", spelling.Plural(int(requests), "request"), failures))
	}
	if f.Errors > 0 {
		facts = append(facts, spelling.Plural(int(f.Errors), "error")+" from the sidecar itself")
	}
	if serverErrors > 0 {
		facts = append(facts, fmt.Sprintf("%d answered with 5xx", serverErrors))
	}
	return facts
}
