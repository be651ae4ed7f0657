// Package tracing sends the balancer's spans to a collector, through the OpenTelemetry SDK.
// The SDK reads its own OTEL_ variables. This package reads only those that choose the exporter.
package tracing

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
)

// flushTimeout is how long a dead collector can delay the sidecar's exit.
const flushTimeout = 2 * time.Second

// Start returns a nil tracer if no collector is set. collector is the value of --otlp, or nil.
// stop sends the spans that are left.
func Start(collector *url.URL, version string, log *slog.Logger) (tracer trace.Tracer, stop func()) {
	if !isWanted(collector) {
		return nil, func() {}
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("a problem with traces", "cause", err) }))
	exporter, err := newExporter(collector)
	if err != nil {
		// The variables may be meant for a supervised command, so they must not stop the start.
		log.Warn("no spans are sent", "cause", err)
		return nil, func() {}
	}
	// The provider adds the variables' attributes by itself, but ours would win over them.
	about, _ := resource.New(context.Background(), // an error leaves out only what it is about
		resource.WithAttributes(semconv.ServiceName("zksidecar"), semconv.ServiceVersion(version)),
		resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(about), sdktrace.WithBatcher(&reporter{SpanExporter: exporter, log: log}))
	return provider.Tracer("zksidecar", trace.WithSchemaURL(semconv.SchemaURL)), func() {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			log.Warn("the last spans were not sent", "cause", err)
		}
	}
}

// Propagator is the format of headers that OTEL_PROPAGATORS names, or else W3C Trace Context.
func Propagator() propagation.TextMapPropagator {
	return autoprop.NewTextMapPropagator(propagation.TraceContext{})
}

// variable prefers the setting for traces to the one for all signals.
func variable(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func isWanted(collector *url.URL) bool {
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return false
	}
	return collector != nil || variable("ENDPOINT") != "" && strings.Contains(cmp.Or(os.Getenv("OTEL_TRACES_EXPORTER"), "otlp"), "otlp")
}

// newExporter uses no proxy, because http_proxy often names this sidecar.
func newExporter(collector *url.URL) (sdktrace.SpanExporter, error) {
	options := []otlptracehttp.Option{otlptracehttp.WithProxy(noProxy)}
	if collector != nil {
		endpoint := strings.TrimSuffix(strings.TrimSuffix(collector.String(), "/"), tracesPath) + tracesPath
		options = append(options, otlptracehttp.WithEndpointURL(endpoint))
	} else if variable("PROTOCOL") == "grpc" {
		return otlptracegrpc.New(context.Background(), otlptracegrpc.WithDialOption(grpc.WithNoProxy()))
	}
	return otlptracehttp.New(context.Background(), options...)
}

const tracesPath = "/v1/traces"

func noProxy(*http.Request) (*url.URL, error) { return nil, nil } //nolint:nilnil // as net/http defines it

// reporter logs when the collector stops and starts to take spans. The SDK would report each batch.
type reporter struct {
	sdktrace.SpanExporter
	log       *slog.Logger
	isFailing atomic.Bool
}

func (r *reporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	err := r.SpanExporter.ExportSpans(ctx, spans)
	wasFailing := r.isFailing.Swap(err != nil)
	switch {
	case err != nil && !wasFailing:
		r.log.Warn("the collector does not take spans, so they are dropped", "cause", err)
	case err == nil && wasFailing:
		r.log.Info("the collector takes spans again")
	}
	return nil
}
