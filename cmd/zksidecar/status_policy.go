package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/internal/api"
)

// briefShares is how many instances' shares are printed. --json has all.
const briefShares = 8

// policyRows say what decides where a service's traffic goes, beside the weights.
func policyRows(f api.Followed) (rows [][]string) {
	if f.Policy != nil {
		rows = append(rows, []string{"  policy", f.Policy.String()})
	}
	var planned, measured []string
	planHolds := !f.AvoidsAny()
	for _, in := range f.Instances {
		if in.Share != nil && *in.Share > 0 && planHolds {
			planned = append(planned, fmt.Sprintf("%g%% to %s", *in.Share, in.AddrPort()))
		}
		if share := f.Shares[in.AddrPort()]; in.Share != nil && share > 0 {
			measured = append(measured, fmt.Sprintf("%g%% to %s", share, in.AddrPort()))
		}
	}
	return slices.Concat(rows, shareRows("  shares", planned), shareRows("  last 10 s", measured))
}

func shareRows(label string, shares []string) [][]string {
	if len(shares) == 0 {
		return nil
	}
	if len(shares) > briefShares {
		shares = append(shares[:briefShares], fmt.Sprintf("and %d more", len(shares)-briefShares))
	}
	return [][]string{{label, strings.Join(shares, ", ")}}
}
