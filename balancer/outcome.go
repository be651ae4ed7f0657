package balancer

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/grpc"
	"github.com/zksidecar/zksidecar/balancer/internal/pick"
	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
	"github.com/zksidecar/zksidecar/balancer/recent"
)

// outcome is how a call ended.
type outcome struct {
	client               netip.AddrPort
	method, host, target string
	// These are the client's headers.
	traceparent, requestID string

	status     int             // 0 if the client left before there was one
	bytes      int64           // of the body or tunnel, toward the client
	err        *proxyerr.Error // if the answer was our own
	grpcStatus grpc.Code
	cut        bool // the instance broke off its response
	// instanceStatus is that of the try that was answered, or 0 for a tunnel.
	instanceStatus int
}

// record counts and logs a call that has ended.
func (c *call) record(o *outcome) {
	now, cluster := time.Now(), c.cluster()
	took := now.Sub(c.began)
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
	c.report(o, now, took)
}

func (c *call) failedLate(took time.Duration) {
	if c.answer != pick.ServerError {
		c.try.FailedLate(c.began.Add(took))
	}
}

// report describes the call to those who want it. An ordinary one costs no allocation unless someone does.
func (c *call) report(o *outcome, now time.Time, took time.Duration) {
	cluster, latency, failed := c.cluster(), took, o.failed()
	var last endedTry
	if c.tried.isOpen {
		if c.need == needTCP || o.status == http.StatusSwitchingProtocols {
			latency = c.tried.answered.Sub(c.began)
			last.tunnelTime = took - latency
		}
		last.status, last.grpcStatus, last.cut = o.instanceStatus, o.grpcStatus, o.cut
		last = c.endTry(now, last)
	}
	cluster.figures.Add(netip.AddrPort{}, now, latency, failed)
	if c.tries == 0 {
		cluster.figures.Add(recent.NoInstance, now, latency, failed)
	}

	isFed := c.b.feed.Wants(cluster.name, failed, latency)
	isTraced := c.span != nil && c.span.IsRecording()
	if !isFed && !isTraced && c.opts.AccessLog == nil {
		return
	}
	r := o.describe()
	r.Time = now
	r.Duration, r.Latency = took, latency
	r.Service = cluster.name
	r.Lane = recent.Text(c.request.Lane)
	r.TraceID = c.traceID(o)
	for _, try := range c.tried.ended {
		r.Tried = append(r.Tried, try.describe())
	}
	if last.addr.IsValid() {
		r.Tried = append(r.Tried, last.describe())
	}
	if c.instance != nil {
		r.Instance, r.Tries = c.instance.addr, len(r.Tried)
	}
	if isTraced {
		c.span.end(r)
	}
	if isFed {
		c.b.feed.Add(r)
	}
	if c.opts.AccessLog != nil {
		c.opts.AccessLog.LogAttrs(context.Background(), slog.LevelInfo, "request", r.LogAttrs()...)
	}
}

func (o *outcome) failed() bool {
	return o.status == 0 || o.err != nil || o.cut || resultOf(o.status, o.grpcStatus) == pick.ServerError
}

// describe copies the strings, because those of HTTP/1 are views of a buffer.
func (o *outcome) describe() *recent.Request {
	r := &recent.Request{
		Client: o.client, Method: recent.Text(o.method), Host: recent.Text(o.host), Path: recent.Text(pathOf(o.target)),
		Status: o.status, Bytes: o.bytes, GRPCStatus: int(o.grpcStatus), Failed: o.failed(), RequestID: recent.Text(o.requestID),
	}
	switch {
	case o.err != nil:
		r.Error = o.err.Reason.String()
	case o.cut:
		r.Error = cutResponse
	}
	return r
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
