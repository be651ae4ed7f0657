package balancer_test

import (
	"context"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func (r *rig) dialGRPC(opts ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+r.Addr().String(), append(opts, grpc.WithAuthority("orders.zk.local"),
		grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	must(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

// handling makes a gRPC server give every method but the health service's to handle.
func handling(handle func(grpc.ServerStream) error) grpc.ServerOption {
	return grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return handle(stream) })
}

func serveGRPC(t *testing.T, opts ...grpc.ServerOption) (*health.Server, catalog.Endpoint) {
	listener, err := net.Listen("tcp", anyPort.String())
	must(t, err)
	return serveGRPCOn(t, listener, opts...)
}

func serveGRPCOn(t *testing.T, listener net.Listener, opts ...grpc.ServerOption) (*health.Server, catalog.Endpoint) {
	server, checks := grpc.NewServer(opts...), health.NewServer()
	grpc_health_v1.RegisterHealthServer(server, checks)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return checks, endpointAt(listener.Addr(), registry.GRPC)
}

func TestGRPC(t *testing.T) {
	t.Parallel()
	r := start(t)
	client := grpc_health_v1.NewHealthClient(r.dialGRPC())
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	request := &grpc_health_v1.HealthCheckRequest{}

	r.publish("orders")
	if _, err := client.Check(ctx, request); status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "has no instances") {
		t.Errorf("with no instances: %v", err)
	}

	r.awaitMetric(1, "errors_total", "orders", "no-instances")

	checks, a := serveGRPC(t)
	_, b := serveGRPC(t)
	dead := refusing(t)
	dead.Protocol = registry.GRPC
	r.publish("orders", a, b, dead)
	for range 60 {
		_, err := client.Check(ctx, request)
		must(t, err)
	}
	if r.traffic(a).Requests == 0 || r.traffic(b).Requests == 0 {
		t.Errorf("calls on one connection were not spread: %+v", r.Traffic())
	}
	var calls sync.WaitGroup
	for range 300 {
		calls.Go(func() {
			if _, err := client.Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: "nope"}); status.Code(err) != codes.NotFound {
				t.Errorf("the instance's own status came as %v", err)
			}
		})
	}
	calls.Wait()
	r.awaitMetric(300, "requests_total", "orders", "4xx")

	r.publish("orders", a)
	stream, err := client.Watch(ctx, request)
	must(t, err)
	for _, want := range []string{"SERVING", "NOT_SERVING"} {
		if got, err := stream.Recv(); got.GetStatus().String() != want {
			t.Fatalf("the stream gave %v (error %v), want %s", got, err, want)
		}
		checks.Shutdown()
	}
}

func TestGRPCClientRetriesACallThatWeRefuse(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders")
	conn := r.dialGRPC(grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 3,
		"initialBackoff": "0.01s", "maxBackoff": "0.01s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`))
	err := conn.Invoke(t.Context(), "/a/B", wrapperspb.Bool(true), new(wrapperspb.BoolValue))
	if got := status.Convert(err); got.Code() != codes.Unavailable || !strings.HasSuffix(got.Message(), `zksidecar: "orders" has no instances`) {
		t.Errorf("got %v", err)
	}
	r.awaitMetric(3, "errors_total", "orders", "no-instances")
}

func TestFailedGRPCCallCountsAsAFailure(t *testing.T) {
	t.Parallel()
	r := start(t)
	_, instance := serveGRPC(t, handling(func(stream grpc.ServerStream) error {
		if method, _ := grpc.MethodFromServerStream(stream); method == "/a/Late" {
			_ = stream.SendHeader(nil)
		}
		return status.Error(codes.Internal, "broken")
	}))
	r.publish("orders", instance)
	for _, method := range []string{"/a/Early", "/a/Late"} {
		if err := r.dialGRPC().Invoke(t.Context(), method, wrapperspb.Bool(true), new(wrapperspb.BoolValue)); status.Code(err) != codes.Internal {
			t.Errorf("%s: %v", method, err)
		}
	}
	r.awaitMetric(2, "requests_total", "orders", "5xx")
}

func TestGRPCDeadlineIsNoFailureOfTheInstance(t *testing.T) {
	t.Parallel()
	r := start(t)
	_, instance := serveGRPC(t, handling(func(stream grpc.ServerStream) error {
		if method, _ := grpc.MethodFromServerStream(stream); method == "/a/Begun" {
			_ = stream.SendHeader(nil)
		}
		<-t.Context().Done()
		return nil
	}))
	r.publish("orders", instance)
	conn := r.dialGRPC()
	var calls sync.WaitGroup
	for i := range 8 {
		calls.Go(func() {
			for range 20 {
				ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
				err := conn.Invoke(ctx, []string{"/a/Begun", "/a/Silent"}[i%2], wrapperspb.Bool(true), new(wrapperspb.BoolValue))
				cancel()
				if status.Code(err) != codes.DeadlineExceeded {
					t.Error(err)
				}
			}
		})
	}
	calls.Wait()
	if r.traffic(instance).Failures > 0 {
		t.Errorf("%+v", r.traffic(instance))
	}
}

func TestCancellingReachesAnInstanceThatHasStoppedReading(t *testing.T) {
	t.Parallel()
	r := start(t)
	cancelled := make(chan struct{})
	_, instance := serveGRPC(t, handling(func(stream grpc.ServerStream) error {
		_ = stream.SendHeader(nil)
		<-stream.Context().Done()
		close(cancelled)
		return nil
	}))
	r.publish("orders", instance)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stream, err := r.dialGRPC().NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/a/B")
	must(t, err)
	_, err = stream.Header()
	must(t, err)
	var sent atomic.Int32
	go func() {
		for stream.SendMsg(wrapperspb.Bytes(make([]byte, 10_000))) == nil {
			sent.Add(1)
		}
	}()
	zktest.Eventually(t, "the upload stalls", func() bool {
		before := sent.Load()
		time.Sleep(200 * time.Millisecond)
		return before > 0 && sent.Load() == before
	})
	cancel()
	await(t, "the instance sees it", cancelled)
}

func TestGRPCStreamIsUnavailableWhenItsInstanceDies(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", anyPort.String())
	must(t, err)
	r, server, endpoint := start(t), grpc.NewServer(), endpointAt(listener.Addr(), registry.GRPC)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	r.publish("orders", endpoint)
	stream, err := grpc_health_v1.NewHealthClient(r.dialGRPC()).Watch(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	must(t, err)
	_, err = stream.Recv()
	must(t, err)
	server.Stop()
	if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("got %v", err)
	}
}
