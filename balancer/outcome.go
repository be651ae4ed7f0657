package balancer

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/grpc"
	"github.com/zksidecar/zksidecar/balancer/internal/pick"
	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
)

// outcome is how a call ended, for the metrics and the access log.
type outcome struct {
	client               netip.AddrPort
	method, host, target string

	status     int             // 0 if the client left before there was one
	bytes      int64           // of the body or tunnel, toward the client
	err        *proxyerr.Error // if the answer was our own
	grpcStatus grpc.Code
	cut        bool // the instance broke off its response
}

// record counts and logs a call that has ended.
func (c *call) record(o *outcome) {
	took, cluster := time.Since(c.began), c.cluster()
	if c.cost.Descriptors > 0 {
		cluster.usage.Release(c.cost)
	}
	switch {
	case o.err != nil:
		cluster.errors[o.err.Reason].Add(1)
	case o.cut:
		cluster.cut.Add(1)
		c.instance.failures.Add(1)
		c.failedLate(took)
	case c.answer != pick.ServerError && resultOf(0, o.grpcStatus) == pick.ServerError:
		c.instance.serverErrors.Add(1)
		c.failedLate(took)
	}
	switch {
	case c.need != needTCP && o.grpcStatus != grpc.OK:
		cluster.responded(o.grpcStatus.StatusClass(), took)
	case c.need != needTCP:
		cluster.responded(o.status, took)
	case o.err == nil:
		cluster.tunnels.Add(1)
	}
	if c.opts.AccessLog != nil {
		c.logAccess(o, took)
	}
}

func (c *call) failedLate(took time.Duration) {
	if c.answer != pick.ServerError {
		c.try.FailedLate(c.began.Add(took))
	}
}

func (c *call) logAccess(o *outcome, took time.Duration) {
	// Queries often hold secrets. The strings are copied because a handler may keep
	// them, and those of HTTP/1 are views of a buffer.
	path, _, _ := strings.Cut(o.target, "?")
	attrs := []slog.Attr{
		slog.String("client", o.client.String()),
		slog.String("method", strings.Clone(o.method)),
		slog.String("host", strings.Clone(o.host)),
		slog.String("path", strings.Clone(path)),
		slog.Int("status", o.status),
		slog.Int64("bytes", o.bytes),
		slog.Duration("duration", took),
		slog.String("service", c.cluster().name),
	}
	if o.grpcStatus != grpc.OK {
		attrs = append(attrs, slog.Int("grpc_status", int(o.grpcStatus)))
	}
	if c.instance != nil {
		attrs = append(attrs, slog.String("instance", c.instance.addr.String()), slog.Int("tries", c.tries))
	}
	switch {
	case o.err != nil:
		attrs = append(attrs, slog.String("error", o.err.Reason.String()))
	case o.cut:
		attrs = append(attrs, slog.String("error", cutResponse))
	}
	c.opts.AccessLog.LogAttrs(context.Background(), slog.LevelInfo, "request", attrs...)
}

// resultOf says whom a status blames. code is grpc.OK unless the response has another.
func resultOf(status int, code grpc.Code) pick.Result {
	if code != grpc.OK {
		status = code.StatusClass()
	}
	switch {
	case status >= http.StatusInternalServerError:
		return pick.ServerError
	case status == http.StatusNotFound:
		return pick.NotFound
	case status >= http.StatusBadRequest:
		return pick.ClientError
	default:
		return pick.Answered
	}
}
