package balancer_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// These tests are not parallel, because they move enough data to hold up others.

// endless is a body that never ends. It counts what has been read of it.
type endless struct{ read *atomic.Int64 }

func (e endless) Read(p []byte) (int, error) {
	e.read.Add(int64(len(p)))
	return len(p), nil
}

// awaitStandstill waits until a count has reached least, and has stopped growing.
func awaitStandstill(t *testing.T, count *atomic.Int64, least int64) {
	var last, same int64
	zktest.Eventually(t, "the data stops", func() bool {
		same++
		if now := count.Load(); now != last {
			last, same = now, 0
		}
		return last >= least && same >= 5
	})
}

func TestHeldBackUploadsHoldUpNoOtherCall(t *testing.T) {
	const uploads = 40
	r := start(t)
	var held, sent atomic.Int64
	r.publish("orders", serveRaw(t, func(*rawConn) {
		held.Add(1)
		<-t.Context().Done()
	}))
	r.publish("other", serve(t, echoBody).Endpoint)
	client := r.h2Client()
	patient := &http.Client{Transport: client.Transport}
	for n := range int64(uploads) {
		go func() { replyOf(patient.Post(r.url("/orders/"), "text/plain", endless{&sent})) }()
		zktest.Eventually(t, "the upload is held", func() bool { return held.Load() > n })
	}
	awaitStandstill(t, &sent, uploads<<16)
	body := bytes.Repeat([]byte("x"), 100_000)
	replyOf(client.Post(r.url("/other/"), "text/plain", bytes.NewReader(body))).is(t, 200, string(body))
}

// Servers such as net/http's keep their connection's window for what a handler has not read.
func TestUploadThatUsesUpAnInstancesWindowHoldsUpNoOtherCall(t *testing.T) {
	r := start(t)
	usedUp := make(chan struct{}, 1)
	r.publish("orders", serveFrames(t, func(f framer) {
		_ = f.WriteSettings()
		window := 65535
		for frame, err := f.ReadFrame(); err == nil; frame, err = f.ReadFrame() {
			if data, ok := frame.(*http2.DataFrame); ok {
				window -= len(data.Data())
				if data.StreamEnded() {
					f.respond(data.StreamID, "200")
				} else if window == 0 {
					usedUp <- struct{}{}
				}
			}
		}
	}))
	held := r.dial().send("POST /orders HTTP/1.1\nHost: localhost\nContent-Length: 1000000\n\n")
	_, _ = held.Write(make([]byte, 70_000))
	await(t, "the window is used up", usedUp)
	r.post("/orders", "small").is(t, 200, "")
}

func TestHeldBackGRPCStreamsHoldUpNoOtherCall(t *testing.T) {
	const streams, messages = 100, 8
	r := start(t)
	release := make(chan struct{})
	_, instance := serveGRPC(t, grpc.StaticStreamWindowSize(64<<10), handling(func(stream grpc.ServerStream) error {
		select {
		case <-release:
		case <-stream.Context().Done():
		}
		var count wrapperspb.Int64Value
		for stream.RecvMsg(new(wrapperspb.BytesValue)) == nil {
			count.Value++
		}
		return stream.SendMsg(&count)
	}))
	r.publish("orders", instance)
	conn := r.dialGRPC()
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	defer cancel()
	var sent atomic.Int64
	message, counts := wrapperspb.Bytes(make([]byte, 30<<10)), make(chan int64, streams)
	for range streams {
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, "/orders/Upload")
		must(t, err)
		go func() {
			for i := 0; i < messages && stream.SendMsg(message) == nil; i++ {
				sent.Add(1)
			}
			var count wrapperspb.Int64Value
			_, _ = stream.CloseSend(), stream.RecvMsg(&count)
			counts <- count.GetValue()
		}()
	}
	awaitStandstill(t, &sent, streams)
	_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	must(t, err)
	close(release)
	for range streams {
		if count := await(t, "a stream ends", counts); count != messages {
			t.Fatalf("a stream carried %d messages", count)
		}
	}
}

// Each response has to wait for the connection's window, which the client refunds in small steps.
func TestStreamsThatShareASmallWindowAllFinish(t *testing.T) {
	r := start(t)
	body := string(bytes.Repeat([]byte("0123456789"), 20_000))
	r.publish("orders", serve(t, saying(body)).Endpoint)
	client := r.h2Client()
	client.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerConnection: 64 << 10}
	replyOf(client.Get(r.url("/orders/"))).is(t, 200, body)
	replies := make(chan reply, 50)
	for range cap(replies) {
		go func() { replies <- replyOf(client.Get(r.url("/orders/"))) }()
	}
	for range cap(replies) {
		await(t, "a response ends", replies).is(t, 200, body)
	}
}

// The two results should be about the same.
func BenchmarkSmallHTTP2Call(b *testing.B) {
	for _, unread := range []int{0, 2000} {
		b.Run(fmt.Sprint(unread, " unread responses"), func(b *testing.B) {
			r := start(b)
			large := make([]byte, 100<<10)
			instance := newBackend(b, func(w http.ResponseWriter, req *http.Request) {
				if req.URL.Path == "/large" {
					_, _ = w.Write(large)
				}
			})
			instance.Protocol, instance.Config.Protocols = registry.H2C, onlyH2C()
			instance.Start()
			r.publish("orders", instance.Endpoint)
			client := r.h2Client()
			client.Timeout = 0
			client.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 16 << 10}
			for range unread {
				res, err := client.Get(r.url("/orders/large"))
				must(b, err)
				b.Cleanup(func() { res.Body.Close() })
			}
			b.ReportAllocs()
			for b.Loop() {
				must(b, replyOf(client.Get(r.url("/orders/"))).err)
			}
		})
	}
}
