package balancer

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"time"
)

// outcome is how a call ended, for the metrics and the access log.
type outcome struct {
	client               net.Addr
	method, host, target string

	status  int      // 0 if the client left before there was one
	bytes   int64    // of the body or tunnel, toward the client
	refusal *refusal // if the answer was our own
	cut     bool     // the instance broke off its response
}

// record counts and logs a call that has ended.
func (c *call) record(o *outcome) {
	took, svc := time.Since(c.began), c.service()
	switch {
	case o.refusal != nil:
		svc.refused(o.refusal.reason)
	case o.cut:
		svc.cut.Add(1)
		c.instance.failures.Add(1)
	}
	switch {
	case !c.tunnel:
		svc.responded(o.status, took)
	case o.refusal == nil:
		svc.tunnels.Add(1)
	}
	if c.b.opts.AccessLog != nil {
		c.logAccess(o, took)
	}
}

func (c *call) logAccess(o *outcome, took time.Duration) {
	// Queries often hold secrets. The strings are copied because a handler may keep
	// them, and the fast path's are views of a buffer.
	path, _, _ := strings.Cut(o.target, "?")
	attrs := []slog.Attr{
		slog.String("client", o.client.String()),
		slog.String("method", strings.Clone(o.method)),
		slog.String("host", strings.Clone(o.host)),
		slog.String("path", strings.Clone(path)),
		slog.Int("status", o.status),
		slog.Int64("bytes", o.bytes),
		slog.Duration("duration", took),
		slog.String("service", c.service().name),
	}
	if c.instance != nil {
		attrs = append(attrs, slog.String("instance", c.instance.addr.String()), slog.Int("tries", c.tries))
	}
	switch {
	case o.refusal != nil:
		attrs = append(attrs, slog.String("error", reasons[o.refusal.reason].code))
	case o.cut:
		attrs = append(attrs, slog.String("error", cutResponse))
	}
	c.b.opts.AccessLog.LogAttrs(context.Background(), slog.LevelInfo, "request", attrs...)
}
