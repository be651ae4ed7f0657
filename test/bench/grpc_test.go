//go:build bench

package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// grpcMessage is any message with a field of text.
type grpcMessage = grpc_health_v1.HealthCheckRequest

// startEcho serves a gRPC stream that sends each message back.
func startEcho(t *testing.T) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		for message := new(grpcMessage); ; {
			err := stream.RecvMsg(message)
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err := errors.Join(err, stream.SendMsg(message)); err != nil {
				return err
			}
		}
	}))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

// A request is one message and its echo.
func TestGRPCStreams(t *testing.T) {
	echoes := []string{startEcho(t), startEcho(t), startEcho(t)}
	instances := startHTTPInstances(t)
	instances.h2c = echoes
	proxies := []httpProxy{startHTTPSidecar(t, instances), startHAProxy(t, instances)}
	for _, p := range proxies {
		awaitAnswer(t, p.name, p.http)
	}
	// HAProxy 2.6 sometimes stalls a stream of the large messages, so it takes no part there.
	for _, c := range []struct{ streams, bytes, proxies int }{{10, 100, 2}, {100, 100, 2}, {10, 100_000, 1}} {
		var candidates []candidate
		for _, p := range proxies[:c.proxies] {
			candidates = append(candidates, candidate{p.name, p.pid, func(t *testing.T, d time.Duration) turnResult {
				return echoOnStreams(t, p, c.streams, largeBody[:c.bytes], d)
			}})
		}
		t.Run(fmt.Sprint(c.streams, "x", c.bytes), func(t *testing.T) {
			compare(t, fmt.Sprintf("gRPC, %d streams that echo messages of %d bytes", c.streams, c.bytes), candidates...)
		})
	}
}

func echoOnStreams(t *testing.T, p httpProxy, streams int, text string, d time.Duration) turnResult {
	conn, err := grpc.NewClient("passthrough:///"+p.h2, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	must(t, err)
	defer conn.Close()
	times, end := make([][]time.Duration, streams), time.Now().Add(d)
	ctx, cancel := context.WithDeadline(t.Context(), end.Add(20*time.Second))
	defer cancel()
	var running errgroup.Group
	for i := range times {
		running.Go(func() (err error) {
			times[i], err = echoUntil(ctx, conn, text, end)
			return err
		})
	}
	if err := running.Wait(); err != nil {
		t.Fatalf("%s: %v", p.name, err)
	}
	all := slices.Concat(times...)
	return turnResult{len(all), d, percentile(all, 0.99)}
}

func echoUntil(ctx context.Context, conn *grpc.ClientConn, text string, end time.Time) (times []time.Duration, err error) {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/bench.Echo/Stream")
	if err != nil {
		return nil, err
	}
	var echo grpcMessage
	for len(times) == 0 || time.Now().Before(end) {
		began := time.Now()
		if err := errors.Join(stream.SendMsg(&grpcMessage{Service: text}), stream.RecvMsg(&echo)); err != nil {
			return nil, err
		}
		if echo.GetService() != text {
			return nil, errors.New("the echo differs")
		}
		times = append(times, time.Since(began))
	}
	if err := errors.Join(stream.CloseSend(), stream.RecvMsg(&echo)); !errors.Is(err, io.EOF) {
		return nil, errors.Join(errors.New("the stream did not end well"), err)
	}
	return times, nil
}
