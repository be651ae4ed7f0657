package sidecar

import (
	"context"
	"log/slog"
)

// everyLevel passes on all records, so that --log-level cannot undo --access-log.
type everyLevel struct{ slog.Handler }

func (everyLevel) Enabled(context.Context, slog.Level) bool { return true }
