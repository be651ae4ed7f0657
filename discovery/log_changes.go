package discovery

import (
	"context"
	"log/slog"
	"net/netip"
)

// maxLoggedAddrs bounds a log line. Its count covers the rest.
const maxLoggedAddrs = 5

// logChanges logs the instances that came and went between two views.
func logChanges(ctx context.Context, log *slog.Logger, joined, left []netip.AddrPort, empty bool) {
	if len(joined) > 0 {
		log.Info("instances joined", "count", len(joined), "addresses", joined[:min(len(joined), maxLoggedAddrs)])
	}
	if len(left) > 0 {
		level, message := slog.LevelInfo, "instances left"
		if empty {
			level, message = slog.LevelWarn, "the last instances left"
		}
		log.Log(ctx, level, message, "count", len(left), "addresses", left[:min(len(left), maxLoggedAddrs)])
	}
}
