package balancer_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	grpccodes "google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/balancer/recent"
	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/test/zktest"
)

type tracedRig struct {
	*rig
	recorder *tracetest.SpanRecorder
}

func startTraced(t *testing.T) tracedRig {
	recorder := tracetest.NewSpanRecorder()
	return tracedRig{start(t, func(o *balancer.Options) {
		o.Tracer = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("")
		o.Propagator = propagation.TraceContext{}
		o.AccessLog = slog.Default()
	}), recorder}
}

// spans waits until a request's span and those of its tries have ended, and forgets them.
func (r tracedRig) spans(tries int) (request sdktrace.ReadOnlySpan, ofTries []sdktrace.ReadOnlySpan) {
	r.t.Helper()
	zktest.Eventually(r.t, "the spans end", func() bool { return len(r.recorder.Ended()) == 1+tries })
	all := r.recorder.Ended()
	r.recorder.Reset()
	slices.SortStableFunc(all, func(a, b sdktrace.ReadOnlySpan) int { return int(a.SpanKind() - b.SpanKind()) })
	for _, try := range all[1:] {
		if all[0].SpanKind() != trace.SpanKindServer || try.SpanKind() != trace.SpanKindClient || !try.Parent().Equal(all[0].SpanContext()) {
			r.t.Errorf("%s is not a try of %s", try.Name(), all[0].Name())
		}
	}
	return all[0], all[1:]
}

func expectSpan(t *testing.T, span sdktrace.ReadOnlySpan, name string, code codes.Code, attributes ...string) {
	t.Helper()
	var got []string
	for _, a := range span.Attributes() {
		got = append(got, fmt.Sprintf("%s=%v", a.Key, a.Value.AsInterface()))
	}
	if span.Name() != name || span.Status().Code != code || slices.ContainsFunc(attributes, func(a string) bool { return !slices.Contains(got, a) }) {
		t.Errorf("got %s, %v, %q\nwant %s, %v, %q", span.Name(), span.Status().Code, got, name, code, attributes)
	}
}

func traceparentOf(span sdktrace.ReadOnlySpan) string {
	c := span.SpanContext()
	return fmt.Sprintf("00-%s-%s-%s", c.TraceID(), c.SpanID(), c.TraceFlags())
}

func echoTrace(w http.ResponseWriter, req *http.Request) {
	fmt.Fprint(w, req.Header["Traceparent"], req.Header["Tracestate"])
}

const tracedGet = "GET /orders/a\xff?token=secret HTTP/1.1\nHost: localhost\nTraceparent: %s\nTracestate: a=1\ntracestate: b=2\nX-Request-Id: r1\n\n"

func TestAnInstancesSpanIsTheChildOfItsTry(t *testing.T) {
	t.Parallel()
	r, orders := startTraced(t), serve(t, echoTrace).Endpoint
	r.publish("orders", orders, drawnFirst(refusing(t)))
	got := r.dial().send(fmt.Sprintf(tracedGet, someTraceparent)).reply()
	request, tries := r.spans(2)
	got.is(t, 200, "["+traceparentOf(tries[1])+"] [a=1,b=2]")
	if parent := request.Parent(); !strings.Contains(someTraceparent, parent.TraceID().String()+"-"+parent.SpanID().String()) {
		t.Errorf("the request's parent is %v", parent)
	}
	expectSpan(t, request, "GET", codes.Unset, "url.path=/orders/a\uFFFD", "http.response.status_code=200", "zksidecar.service=orders", "http.request.header.x-request-id=[r1]")
	expectSpan(t, tries[0], "GET", codes.Error, "error.type=unreachable")
	expectSpan(t, tries[1], "GET", codes.Unset, "url.full=http://"+orders.Addr.String()+"/a\uFFFD", "http.request.resend_count=1", "service.peer.name=orders")

	r.publish("orders", orders)
	got = r.dial().send(fmt.Sprintf(tracedGet, "nonsense")).reply()
	request, tries = r.spans(1)
	got.is(t, 200, "["+traceparentOf(tries[0])+"] []")
	zktest.Eventually(t, "the access log has the new trace", func() bool {
		return strings.Contains(r.logged.String(), `"trace_id":"`+request.SpanContext().TraceID().String()+`","request_id":"r1"`)
	})

	r.get("/nobody")
	request, _ = r.spans(0)
	expectSpan(t, request, "GET", codes.Unset, "http.response.status_code=404", "zksidecar.error=unknown-service")
}

func TestAParentThatIsNotSampledIsObeyed(t *testing.T) {
	t.Parallel()
	r := startTraced(t)
	r.publish("orders", serve(t, echoTrace).Endpoint)
	follower := r.Feed().Follow(recent.Filter{})
	got := r.dial().send(fmt.Sprintf(tracedGet, strings.TrimSuffix(someTraceparent, "1")+"0")).reply()
	if id := await(t, "the request ends", follower.Requests()).TraceID; id != someTraceID || len(r.recorder.Started()) > 0 {
		t.Errorf("the trace is %s, and has %d spans", id, len(r.recorder.Started()))
	}
	if !strings.HasPrefix(got.body, "[00-"+someTraceID) || !strings.HasSuffix(got.body, "-00] [a=1,b=2]") {
		t.Errorf("the instance got %s", got.body)
	}
}

func TestWithoutATracerTheHeadersPassUnchanged(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serve(t, echoTrace).Endpoint)
	for _, parent := range []string{someTraceparent, "nonsense"} {
		r.dial().send(fmt.Sprintf(tracedGet, parent)).reply().is(t, 200, "["+parent+"] [a=1 b=2]")
	}
}

func TestAHedgeIsATryOfTheSameSpan(t *testing.T) {
	t.Parallel()
	r, arrived := startTraced(t), make(chan struct{})
	frozen := serve(t, func(_ http.ResponseWriter, req *http.Request) {
		close(arrived)
		hold(req, nil)
	}).Endpoint
	r.publish("orders", frozen)
	w := r.dial().send(getOrders)
	await(t, "the request arrives", arrived)
	r.catalog.Publish("orders", catalog.Listing{Endpoints: listOf(serve(t, echoTrace).Endpoint), Failing: []netip.AddrPort{frozen.Addr}})
	got := w.reply()
	_, tries := r.spans(2)
	got.is(t, 200, "["+traceparentOf(tries[1])+"] []")
	expectSpan(t, tries[0], "GET", codes.Unset, "zksidecar.outcome=overtaken")
}

func TestSpansOfGRPC(t *testing.T) {
	t.Parallel()
	r := startTraced(t)
	_, orders := serveGRPC(t, handling(func(stream grpc.ServerStream) error {
		return status.Error(grpccodes.NotFound, strings.Join(metadata.ValueFromIncomingContext(stream.Context(), "traceparent"), ","))
	}))
	r.publish("orders", orders)
	err := r.dialGRPC().Invoke(t.Context(), "/a.B/C", wrapperspb.Bool(true), new(wrapperspb.BoolValue))
	request, tries := r.spans(1)
	if got := status.Convert(err).Message(); got != traceparentOf(tries[0]) {
		t.Errorf("the instance got %q", got)
	}
	expectSpan(t, request, "a.B/C", codes.Unset, "rpc.system.name=grpc", "rpc.method=a.B/C", "rpc.response.status_code=NOT_FOUND")
	expectSpan(t, tries[0], "a.B/C", codes.Error, "rpc.system.name=grpc", "error.type=NOT_FOUND")
}

func TestADubboCallCarriesTheContextAsAttachments(t *testing.T) {
	t.Parallel()
	p := serveDubbo(t, func(c providerCall) providerReply {
		return returningName(hessian.Text(hessian.Field(c.attachments, "traceparent")) + " " + hessian.Text(hessian.Field(c.attachments, "tracestate")))(c)
	})
	plain, traced := start(t), startTraced(t)
	plain.publish("orders", p.Endpoint)
	traced.publish("orders", p.Endpoint)
	headers := []string{"Traceparent: " + someTraceparent, "Tracestate: a=1"}
	plain.callWith(headers...).is(t, 200, `"`+someTraceparent+" a=1\"\n")

	got := traced.callWith(headers...)
	_, tries := traced.spans(1)
	got.is(t, 200, `"`+traceparentOf(tries[0])+" a=1\"\n")
	expectSpan(t, tries[0], "orders/name", codes.Unset, "rpc.system.name=dubbo", "rpc.method=orders/name")
	traced.callWith(attachmentsHeader+`: {"traceparent":"own"}`).is(t, 200, "\"own \"\n")
}

// A provider's error can quote the call's arguments.
func TestASpanHasNothingThatAnInstanceWrote(t *testing.T) {
	t.Parallel()
	r := startTraced(t)
	r.publish("orders", serveDubbo(t, func(providerCall) providerReply {
		return providerReply{dubbowire.Status(70), []hessian.Value{hessian.String("cannot build arguments=[secret]")}}
	}).Endpoint)
	r.callWith()
	request, tries := r.spans(1)
	if all := fmt.Sprint(request.Status(), request.Attributes(), tries[0].Status(), tries[0].Attributes()); strings.Contains(all, "secret") || tries[0].Status().Code != codes.Error {
		t.Error(all)
	}
}
