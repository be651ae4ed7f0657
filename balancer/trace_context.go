package balancer

import (
	"context"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/translate"
)

// The headers of W3C Trace Context. Dubbo's tracing reads attachments of the same names.
const (
	traceparent = translate.TraceKey
	tracestate  = "tracestate"
)

// maxTracestate is as much as the standard asks everyone to pass on. More could break a Triple provider's limit on headers.
const maxTracestate = 512

// contextOf is not valid unless the client has sent a valid traceparent.
func contextOf(header message.Header) trace.SpanContext {
	var states []string
	for _, f := range header {
		if message.EqualFold(f.Name, tracestate) {
			states = append(states, f.Value)
		}
	}
	return parseContext(header.Named(traceparent), strings.Clone(strings.Join(states, ",")))
}

func parseContext(parent, state string) trace.SpanContext {
	if parent == "" {
		return trace.SpanContext{}
	}
	fields := propagation.MapCarrier{traceparent: parent, tracestate: state}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), fields))
}

func fieldsOf(span trace.SpanContext) propagation.MapCarrier {
	fields := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), fields)
	return fields
}

// passOnTrySpan makes the current try the parent of the instance's span.
func (x *exchange) passOnTrySpan() {
	x.req.Header = slices.DeleteFunc(x.req.Header, func(f message.Field) bool {
		return message.EqualFold(f.Name, traceparent) || message.EqualFold(f.Name, tracestate)
	})
	for name, value := range fieldsOf(x.call.tried.span.SpanContext()) {
		x.req.Header.Add(name, value)
	}
}

// traceAttachments is passOnTrySpan for a translated call. Without spans it gives the client's context.
func (x *exchange) traceAttachments() (attachments []translate.Attachment) {
	parent := contextOf(x.req.Header)
	if x.call.span != nil {
		parent = x.call.tried.span.SpanContext()
	}
	if !parent.IsValid() {
		return nil
	}
	for name, value := range fieldsOf(parent) {
		if len(value) <= maxTracestate {
			attachments = append(attachments, translate.Attachment{Key: name, Value: value})
		}
	}
	return attachments
}

// traceID is empty if there is no span, and the client has sent no valid traceparent.
func (c *call) traceID(o *outcome) string {
	if c.span != nil {
		return c.span.SpanContext().TraceID().String()
	}
	if parent := parseContext(o.traceparent, ""); parent.IsValid() {
		return parent.TraceID().String()
	}
	return ""
}
