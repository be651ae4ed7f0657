package main

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/balancer/recent"
	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/internal/api"
)

func tailCommand() *cli.Command {
	return &cli.Command{
		Name:     "tail",
		Category: throughSidecar,
		Usage:    "print requests as they end, with the instance and outcome of each try",
		Description: fmt.Sprintf("With --failed or --slow it starts with the last %d that match. With both, either is enough.\n"+
			"A request that has not failed is kept for that if it took %v.", recent.Kept, recent.Slow),
		ArgsUsage: "[NAME]",
		Flags: sidecarFlags(jsonFlag(),
			&cli.BoolFlag{Name: "failed", Usage: "only requests that failed", DisableDefaultText: true},
			durationFlag("slow", "only requests that took at least this long", "", time.Microsecond)),
		Action: trafficAction(followRequests),
	}
}

// followRequests goes on with the new process after an upgrade.
func followRequests(ctx context.Context, c *cli.Context, client api.Client, query url.Values) error {
	for _, name := range []string{"failed", "slow"} {
		if c.IsSet(name) {
			query.Set(name, c.String(name))
		}
	}
	var newest time.Time
	for {
		printedUntil := newest
		err := client.Tail(ctx, query, func(line api.TailLine) error {
			switch {
			case line.Request == nil:
				notice("lost %s, because the output was not read fast enough", spelling.Plural(int(line.Lost), "request"))
				return nil
			case !line.Time.After(printedUntil):
				return nil
			case line.Time.After(newest):
				newest = line.Time
			}
			return printAs(c, line, requestLine(line.Request))
		})
		if err != nil {
			return err
		}
		notice("the sidecar's process is ending; connecting again")
	}
}

// requestLine has what people look for first, and then the access log's other fields.
func requestLine(r *recent.Request) string {
	words := []string{r.Time.Local().Format("Jan 2 15:04:05.000"), strconv.Itoa(r.Status), briefDuration(r.Duration), asWord(r.Method), asWord(r.Host + r.Path)}
	for _, attr := range r.LogAttrs() {
		switch attr.Key {
		case "status", "duration", "method", "host", "path", "instance", "tries":
		default:
			words = append(words, attr.Key+"="+asWord(attr.Value.String()))
		}
	}
	for _, try := range r.Tried {
		words = append(words, "|", try.Instance.String(), try.Outcome, briefDuration(try.Duration))
		if try.Cause != "" {
			words = append(words, strconv.Quote(try.Cause))
		}
	}
	return strings.Join(words, " ")
}

// asWord quotes a text that could be taken for several fields.
func asWord(text string) string {
	if text == "" || strings.ContainsAny(text, ` "`) {
		return strconv.Quote(text)
	}
	return text
}
