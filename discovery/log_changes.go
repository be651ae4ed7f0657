package discovery

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// maxLoggedAddrs bounds a log line. Its count covers the rest.
const maxLoggedAddrs = 5

// logChanges logs the instances that came and went between two listings.
func logChanges(ctx context.Context, log *slog.Logger, before, after []catalog.Endpoint) {
	if joined := missingFrom(before, after); len(joined) > 0 {
		log.Info("instances joined", "count", len(joined), "addresses", joined[:min(len(joined), maxLoggedAddrs)])
	}
	if left := missingFrom(after, before); len(left) > 0 {
		level, message := slog.LevelInfo, "instances left"
		if len(after) == 0 {
			level, message = slog.LevelWarn, "the last instances left"
		}
		log.Log(ctx, level, message, "count", len(left), "addresses", left[:min(len(left), maxLoggedAddrs)])
	}
}

// missingFrom lists the addresses of others that endpoints lacks. Both are in order of address.
func missingFrom(endpoints, others []catalog.Endpoint) (missing []netip.AddrPort) {
	next := 0
	for i := range others {
		addr := others[i].Addr
		for next < len(endpoints) && endpoints[next].Addr.Compare(addr) < 0 {
			next++
		}
		if next == len(endpoints) || endpoints[next].Addr != addr {
			missing = append(missing, addr)
		}
	}
	return slices.Compact(missing)
}
