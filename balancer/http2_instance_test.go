package balancer_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// framer is an HTTP/2 instance's connection, on which a test writes the frames itself.
type framer struct{ *http2.Framer }

func serveFrames(t *testing.T, script func(framer)) catalog.Endpoint {
	e := serveRaw(t, func(w *rawConn) {
		_, _ = w.in.Discard(len(http2.ClientPreface))
		script(framer{http2.NewFramer(w, w.in)})
	})
	e.Protocol = registry.H2C
	return e
}

// requests yields the stream of each request.
func (f framer) requests(yield func(id uint32) bool) {
	for frame, err := f.ReadFrame(); err == nil; frame, err = f.ReadFrame() {
		if _, ok := frame.(*http2.HeadersFrame); ok && !yield(frame.Header().StreamID) {
			return
		}
	}
}

func (f framer) respond(id uint32, status string, fields ...hpack.HeaderField) {
	var block bytes.Buffer
	for _, field := range append([]hpack.HeaderField{{Name: ":status", Value: status}}, fields...) {
		_ = hpack.NewEncoder(&block).WriteField(field)
	}
	_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true})
}

func TestInstanceMayReadOnAfterAnErrorStatus(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serveH2C(t, func(w http.ResponseWriter, req *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_ = http.NewResponseController(w).Flush()
		echoBody(w, req)
	}).Endpoint)
	w := r.dial().send("POST /orders HTTP/1.1\nHost: localhost\nContent-Length: 6\n\none")
	res := w.head() //nolint:bodyclose // replyOf does
	w.send("two")
	replyOf(res, nil).is(t, 400, "onetwo")
}

func TestInstanceMaySendSettingsOnlyAfterARequest(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serveFrames(t, func(f framer) {
		for id := range f.requests {
			if id == 1 {
				_ = f.WriteSettings()
			}
			f.respond(id, "204")
		}
	}))
	r.post("/orders", "x").is(t, 204, "")
}

func TestInstanceMayLowerItsStreamLimitAtOnce(t *testing.T) {
	t.Parallel()
	const limit, burst = 4, 200
	r := start(t)
	var held atomic.Int32
	r.publish("orders", serveFrames(t, func(f framer) {
		_ = f.WriteSettings()
		taken := 0
		for frame, err := f.ReadFrame(); err == nil; frame, err = f.ReadFrame() {
			// A request without a body is the sidecar's own, which asks for SETTINGS that are late.
			if head, ok := frame.(*http2.HeadersFrame); !ok || head.StreamEnded() {
				continue
			}
			id := frame.Header().StreamID
			taken++
			if taken == 1 {
				_ = f.WriteSettings(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: limit})
			}
			if taken > limit {
				_ = f.WriteRSTStream(id, http2.ErrCodeRefusedStream)
			} else {
				held.Add(1)
			}
		}
	}))
	client := r.h2Client()
	for range burst {
		go func() { replyOf(client.Post(r.url("/orders"), "", strings.NewReader("x"))) }()
	}
	// The instance never answers, so a request that has found room stays open.
	zktest.Eventually(t, "every request has found room", func() bool {
		if r.metric("errors_total") > 0 {
			t.Fatal("a request was given up")
		}
		return held.Load() == burst
	})
}

func TestInstancesCancelReachesAGRPCClient(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serveFrames(t, func(f framer) {
		_ = f.WriteSettings()
		for id := range f.requests {
			_ = f.WriteRSTStream(id, http2.ErrCodeCancel)
		}
	}))
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	if err := r.dialGRPC().Invoke(ctx, "/a/B", wrapperspb.Bool(true), new(wrapperspb.BoolValue)); status.Code(err) != codes.Canceled {
		t.Errorf("got %v", err)
	}
}

func TestExpectFromHTTP2IsTheInstancesDecision(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("willing", serve(t, echoBody).Endpoint)
	r.publish("unwilling", serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }).Endpoint)
	client := r.h2Client()
	client.Transport.(*http.Transport).ExpectContinueTimeout = time.Hour
	for service, want := range map[string]int{"willing": 200, "unwilling": 401} {
		continued := make(chan struct{}, 1)
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got100Continue: func() { continued <- struct{}{} }})
		req, _ := http.NewRequestWithContext(ctx, http.MethodPut, r.url("/"+service), io.MultiReader(strings.NewReader("body")))
		req.Header.Set("Expect", "100-continue")
		if got := replyOf(client.Do(req)); got.status != want || (len(continued) == 1) != (want == 200) {
			t.Errorf("%s: got %+v after %d interim responses", service, got, len(continued))
		}
	}
}

func TestInstanceMaySendFieldsOfHTTP1(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serveFrames(t, func(f framer) {
		_ = f.WriteSettings()
		for id := range f.requests {
			f.respond(id, "200", hpack.HeaderField{Name: "keep-alive", Value: "timeout=5"}, hpack.HeaderField{Name: "transfer-encoding", Value: "chunked"})
		}
	}))
	r.get("/orders").is(t, 200, "")
}

// grpc-go ends its whole connection over such a header.
func TestHeaderOverTheInstancesLimitFailsOnlyItsOwnCall(t *testing.T) {
	t.Parallel()
	r := start(t)
	checks, instance := serveGRPC(t, grpc.MaxHeaderListSize(8192))
	r.publish("orders", instance)
	watch, err := grpc_health_v1.NewHealthClient(r.dialGRPC()).Watch(t.Context(), nil)
	must(t, err)
	_, err = watch.Recv()
	must(t, err)
	large := metadata.AppendToOutgoingContext(t.Context(), "large", strings.Repeat("~", 30_000))
	if _, err := grpc_health_v1.NewHealthClient(r.dialGRPC()).Check(large, nil); !strings.Contains(status.Convert(err).Message(), "larger than") {
		t.Errorf("got %v", err)
	}
	checks.Shutdown()
	_, err = watch.Recv()
	must(t, err)
}
