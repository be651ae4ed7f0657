package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"

	"github.com/zksidecar/zksidecar/balancer/recent"
	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/registry"
)

// TopRow has the last 10 s of a service's requests, or of one instance's tries.
type TopRow struct {
	// Service is empty for the requests that found none, and Address for those that had no try.
	// With ?totals=true, the row without an Address is the whole service.
	Service  string         `json:"service"`
	Address  netip.AddrPort `json:"address"`
	Requests uint64         `json:"requests"`
	Failures uint64         `json:"failures"`
	Rate     float64        `json:"rate"`
	P50      float64        `json:"p50_ms"`
	P99      float64        `json:"p99_ms"`
	Open     int64          `json:"open"`
	// State is an instance's, or the page's word for a service.
	State string         `json:"state,omitempty"`
	Cause registry.Cause `json:"cause,omitempty"`
}

// Status joins State and Cause.
func (r TopRow) Status() members.Status {
	return members.Status{State: members.State(r.State), Cause: r.Cause}
}

// TailLine is a request, or else says how many the reader was too slow for.
type TailLine struct {
	*recent.Request
	Lost uint64 `json:"lost,omitempty"`
}

// Tail calls use for each line of /v1/tail. It returns nil if the sidecar ends the stream, as it does in an upgrade.
func (c Client) Tail(ctx context.Context, query url.Values, use func(TailLine) error) error {
	resp, err := c.send(ctx, http.MethodGet, "/v1/tail", query)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.Header.Get("Content-Type") != TailType {
		return fmt.Errorf("the reply from %s is not a sidecar's; check --admin", c.Addr)
	}
	for lines := json.NewDecoder(resp.Body); ; {
		var line TailLine
		switch err := lines.Decode(&line); {
		case err == io.EOF:
			return nil
		case err != nil:
			return fmt.Errorf("the connection to the sidecar has broken: %w", err)
		}
		if err := use(line); err != nil {
			return err
		}
	}
}

// TailType is the Content-Type of /v1/tail.
const TailType = "application/x-ndjson"
