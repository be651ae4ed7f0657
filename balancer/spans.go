package balancer

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/zksidecar/zksidecar/balancer/internal/grpc"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/pick"
	"github.com/zksidecar/zksidecar/balancer/recent"
	"github.com/zksidecar/zksidecar/registry"
)

// With a tracer, a request is a server span, with a client span for each try. They follow OpenTelemetry's
// conventions for HTTP and RPC, and get their results from the same records as tail.

// requestSpan does not change after the first try has begun, so a hedge may share it.
type requestSpan struct {
	trace.Span
	own, ofTries operation
	// path is what instances are asked for.
	path string
}

// operation is what a span is named for.
type operation struct {
	system attribute.KeyValue // of RPC; not valid for HTTP
	method string
}

var knownMethods = []string{"GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH", "CONNECT", "TRACE", "QUERY"}

func (op operation) describe() (name string, attrs []attribute.KeyValue) {
	switch {
	case op.system.Valid():
		return op.method, []attribute.KeyValue{op.system, semconv.RPCMethod(op.method)}
	case slices.Contains(knownMethods, op.method):
		return op.method, []attribute.KeyValue{semconv.HTTPRequestMethodKey.String(op.method)}
	default:
		return "HTTP", []attribute.KeyValue{semconv.HTTPRequestMethodOther, semconv.HTTPRequestMethodOriginal(op.method)}
	}
}

// status gives the attribute for a response. An HTTP status is all that a Dubbo call has.
func (op operation) status(status int, code grpc.Code) attribute.KeyValue {
	if op.system == semconv.RPCSystemNameGRPC && status == http.StatusOK {
		return semconv.RPCResponseStatusCode(code.Name())
	}
	return semconv.HTTPResponseStatusCode(status)
}

// spanText copies a client's text. One that is not UTF-8 would cost the whole batch of spans.
func spanText(text string) string { return strings.ToValidUTF8(recent.Text(text), "\uFFFD") }

func pathOf(target string) string {
	path, _, _ := strings.Cut(target, "?")
	return path
}

func (x *exchange) startSpan() {
	op := operation{method: spanText(x.req.Method)}
	if grpc.IsCall(x.req) {
		op = operation{semconv.RPCSystemNameGRPC, spanText(strings.TrimPrefix(pathOf(x.req.Target), "/"))}
	}
	name, attrs := op.describe()
	attrs = append(attrs, semconv.URLScheme("http"), semconv.URLPath(spanText(pathOf(x.req.Target))),
		semconv.ServerAddress(spanText(hostnameOf(x.req.Host))), semconv.ClientAddress(x.peerIP),
		semconv.NetworkProtocolVersion([...]string{message.HTTP10: "1.0", message.HTTP11: "1.1", message.HTTP2: "2"}[x.req.Version]))
	parent := trace.ContextWithRemoteSpanContext(context.Background(), contextOf(x.req.Header, x.call.opts.Propagator))
	_, span := x.call.opts.Tracer.Start(parent, name, trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(x.call.began), trace.WithAttributes(attrs...))
	x.call.span = &requestSpan{Span: span, own: op, ofTries: op}
}

// traceAsDubboCall makes the spans of the tries those of a call to the method that the path names.
func (x *exchange) traceAsDubboCall() {
	if span := x.call.span; span != nil {
		span.ofTries = operation{semconv.RPCSystemNameDubbo, spanText(x.call.cluster().name + pathOf(x.req.Target))}
	}
}

func (s *requestSpan) end(r *recent.Request) {
	code := grpc.Code(r.GRPCStatus)
	if r.Status != 0 {
		s.SetAttributes(s.own.status(r.Status, code))
	}
	for key, value := range map[attribute.Key]string{"zksidecar.service": r.Service, "zksidecar.error": r.Error} {
		if value != "" {
			s.SetAttributes(key.String(spanText(value)))
		}
	}
	if r.RequestID != "" {
		s.SetAttributes(semconv.HTTPRequestHeader("x-request-id", spanText(r.RequestID)))
	}
	// A server's span does not fail for the client's mistake.
	if r.Failed && r.Status/100 != 4 {
		setError(s, cmp.Or(r.Error, errorType(r.Status, code)), "")
	}
	s.End(trace.WithTimestamp(r.Time))
}

func (c *call) startTrySpan(now time.Time) trace.Span {
	name, attrs := c.span.ofTries.describe()
	ip, port := c.instance.addr.Addr().String(), int(c.instance.addr.Port())
	attrs = append(attrs, semconv.ServerAddress(ip), semconv.ServerPort(port), semconv.ServicePeerName(spanText(c.cluster().name)))
	if !c.span.ofTries.system.Valid() {
		scheme := "http://"
		if c.instance.protocol == registry.HTTPS {
			scheme = "https://"
		}
		attrs = append(attrs, semconv.URLFull(scheme+c.instance.addr.String()+c.span.path))
	}
	if c.tries > 1 {
		attrs = append(attrs, semconv.HTTPRequestResendCount(c.tries-1))
	}
	parent := trace.ContextWithSpan(context.Background(), c.span.Span)
	_, span := c.opts.Tracer.Start(parent, name, trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(now), trace.WithAttributes(attrs...))
	return span
}

func (c *call) endTrySpan(now time.Time, ended *endedTry) {
	span := c.tried.span
	if !span.IsRecording() {
		return
	}
	try := ended.describe()
	span.SetAttributes(attribute.String("zksidecar.outcome", try.Outcome))
	if ended.status != 0 {
		span.SetAttributes(c.span.ofTries.status(ended.status, ended.grpcStatus))
	}
	switch {
	case try.Failed && ended.err != nil && !ended.sent:
		setError(span, try.Outcome, spanText(try.Cause))
	case try.Failed && (ended.err != nil || ended.cut):
		setError(span, try.Outcome, "") // the cause may quote the instance, which may quote the request
	case resultOf(ended.status, ended.grpcStatus) != pick.Answered:
		setError(span, errorType(ended.status, ended.grpcStatus), "")
	}
	span.End(trace.WithTimestamp(now))
}

func errorType(status int, code grpc.Code) string {
	switch {
	case status == 0:
		return clientLeft
	case code != grpc.OK:
		return code.Name()
	default:
		return strconv.Itoa(status)
	}
}

func setError(span trace.Span, kind, description string) {
	span.SetAttributes(semconv.ErrorTypeKey.String(kind))
	span.SetStatus(codes.Error, description)
}
