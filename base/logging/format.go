package logging

import (
	"context"
	"log/slog"
	"sync/atomic"
)

// formatSwitch writes each line in the format that is chosen at that moment.
type formatSwitch struct {
	text, json slog.Handler
	useJSON    *atomic.Bool
}

func (h formatSwitch) Enabled(ctx context.Context, level slog.Level) bool {
	return h.text.Enabled(ctx, level)
}

func (h formatSwitch) Handle(ctx context.Context, record slog.Record) error {
	if h.useJSON.Load() {
		return h.json.Handle(ctx, record)
	}
	return h.text.Handle(ctx, record)
}

func (h formatSwitch) WithAttrs(attrs []slog.Attr) slog.Handler {
	return formatSwitch{h.text.WithAttrs(attrs), h.json.WithAttrs(attrs), h.useJSON}
}

func (h formatSwitch) WithGroup(name string) slog.Handler {
	return formatSwitch{h.text.WithGroup(name), h.json.WithGroup(name), h.useJSON}
}
