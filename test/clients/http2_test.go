//go:build clients

package clients

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/zksidecar/zksidecar/test/zktest"
)

// nginx ends an HTTP/2 connection after so many requests, and ignores those that are
// already on their way.
func TestInstanceThatRetiresItsConnectionsFailsNoPOST(t *testing.T) {
	t.Parallel()
	const callers, each = 16, 200
	s, addr := startFixture(t), zktest.Addr(t)
	dir := startNginx(t, `
		log_format target $request_uri;
		server { listen `+addr+` http2; keepalive_requests 100; access_log served target; return 204; }`)
	s.register(t, "stock", "h2c", addr)

	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
	defer client.CloseIdleConnections()
	var calling sync.WaitGroup
	for caller := range callers {
		calling.Go(func() {
			for i := range each {
				res, err := client.Post(fmt.Sprintf("http://%s/stock/%d/%d", s.Proxy, caller, i), "text/plain", strings.NewReader("an order"))
				if err != nil {
					t.Error(err)
					return
				}
				res.Body.Close()
				if res.StatusCode != http.StatusNoContent {
					t.Errorf("request %d of caller %d got %s", i, caller, res.Status)
					return
				}
			}
		})
	}
	calling.Wait()
	if t.Failed() {
		return
	}
	zktest.Eventually(t, "nginx has served each request once", func() bool {
		log, _ := os.ReadFile(filepath.Join(dir, "served"))
		served := strings.Fields(string(log))
		return len(served) == callers*each && len(spreadOf(served)) == len(served)
	})
}

func TestOpenGRPCStreamLearnsOfItsEnd(t *testing.T) {
	t.Parallel()
	port := zktest.Addr(t)
	s := startFixture(t, "--upstream", "chat="+port)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		for {
			var said wrapperspb.StringValue
			if err := stream.RecvMsg(&said); err != nil || said.GetValue() == "bye" {
				return status.Error(codes.Aborted, "that is all")
			}
			_ = stream.SendMsg(&said)
		}
	}))
	s.registerGRPC(t, "chat", server)

	conn := dialGRPC(t, port)
	endedBy := func(end func(grpc.ClientStream)) codes.Code {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/chat.Room/Talk")
		if err != nil {
			t.Fatal(err)
		}
		var heard wrapperspb.StringValue
		_ = stream.SendMsg(wrapperspb.String("hello"))
		if stream.RecvMsg(&heard) != nil || heard.GetValue() != "hello" {
			t.Fatalf("the echo was %q", heard.GetValue())
		}
		end(stream)
		return status.Code(stream.RecvMsg(&heard))
	}
	if code := endedBy(func(stream grpc.ClientStream) { _ = stream.SendMsg(wrapperspb.String("bye")) }); code != codes.Aborted {
		t.Errorf("the instance's own status came as %v", code)
	}
	if code := endedBy(func(grpc.ClientStream) { server.Stop() }); code != codes.Unavailable {
		t.Errorf("the instance's death came as %v", code)
	}
}
