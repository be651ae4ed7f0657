//go:build faults

package faults

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// backends are an HTTP and WebSocket server, a gRPC server and Redis.
type backends struct {
	// services is the list that registers them.
	services string
	health   *health.Server
	posts    atomic.Int64
}

func startBackends(t *testing.T) *backends {
	b := &backends{health: health.NewServer()}
	mux := http.NewServeMux()
	mux.Handle("/socket", websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			b.posts.Add(1)
		}
		body, _ := io.ReadAll(r.Body)
		time.Sleep(10 * time.Millisecond) // so that some are in flight at any moment
		_, _ = w.Write(body)
	})
	web := httptest.NewServer(mux)
	t.Cleanup(web.Close)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(server, b.health)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	redis := zktest.Port(t)
	rig.NewProcess(t, zktest.NeedProgram(t, "redis-server"), "--bind", "127.0.0.1", "--port", strconv.Itoa(redis), "--save", "", "--dir", t.TempDir()).Start()
	b.services = fmt.Sprintf(`services:
- {service: orders, port: %d, format: both}
- {service: stock, port: %d, protocol: grpc}
- {service: cache, port: %d, protocol: tcp}
`, web.Listener.Addr().(*net.TCPAddr).Port, listener.Addr().(*net.TCPAddr).Port, redis)
	return b
}

// exchange makes the nth exchange of a client, from 1.
type exchange func(n int) error

// traffic runs clients that never retry and never reconnect after an error.
type traffic struct {
	t       *testing.T
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	counts  map[string]*atomic.Int64
	closers []io.Closer
}

func (tr *traffic) run(name string, next exchange) {
	count := new(atomic.Int64)
	tr.counts[name] = count
	tr.running.Go(func() {
		for n := 1; tr.ctx.Err() == nil; n++ {
			if err := next(n); err != nil {
				tr.t.Errorf("%s, exchange %d at %s: %v", name, n, time.Now().Format(time.StampMilli), err)
				return
			}
			count.Add(1)
			time.Sleep(5 * time.Millisecond)
		}
	})
}

// awaitProgress waits until every client has made some more exchanges.
func (tr *traffic) awaitProgress() {
	tr.t.Helper()
	targets := map[string]int64{}
	for name, count := range tr.counts {
		targets[name] = count.Load() + 3
	}
	for name, count := range tr.counts {
		zktest.Eventually(tr.t, name+" goes on", func() bool { return count.Load() >= targets[name] || tr.t.Failed() })
	}
	if tr.t.Failed() {
		tr.t.FailNow()
	}
}

func (tr *traffic) stop() {
	tr.cancel()
	tr.running.Wait()
	for _, conn := range tr.closers {
		conn.Close()
	}
}

// startTraffic sends each kind through the caller, on connections that last and on new ones.
func startTraffic(t *testing.T, b *backends, caller *rig.Sidecar, redis string) *traffic {
	tr := &traffic{t: t, counts: map[string]*atomic.Int64{}}
	tr.ctx, tr.cancel = context.WithCancel(t.Context())
	t.Cleanup(tr.stop)
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		tr.run(method, httpExchange(method, caller, &http.Transport{DisableKeepAlives: true}))
		tr.run(method+" kept alive", httpExchange(method, caller, &http.Transport{}))
	}
	for _, network := range []string{"udp", "tcp"} {
		tr.run("DNS "+network, func(int) error {
			reply, err := caller.Query(network, "orders.zk.local", dns.TypeA)
			if err == nil && len(reply.Answer) != 1 {
				return fmt.Errorf("the reply is %v", reply)
			}
			return err
		})
	}
	tr.runStreams("WebSocket", func() (net.Conn, error) {
		return websocket.Dial("ws://"+caller.Proxy+"/orders/socket", "", "http://localhost")
	}, func(n int) (string, string) { return fmt.Sprintf("%d\n", n), fmt.Sprintf("%d\n", n) })
	var keys atomic.Int64
	tr.runStreams("Redis", func() (net.Conn, error) { return net.Dial("tcp", redis) }, func(n int) (string, string) {
		return fmt.Sprintf("INCRBY key%d %d\r\n", keys.Add(1), n), fmt.Sprintf(":%d\r\n", n)
	})
	tr.runGRPC(b, caller)
	return tr
}

func httpExchange(method string, caller *rig.Sidecar, transport *http.Transport) exchange {
	client := &http.Client{Transport: transport, Timeout: time.Minute}
	return func(n int) error {
		sent := ""
		if method == http.MethodPost {
			sent = strconv.Itoa(n)
		}
		req, _ := http.NewRequest(method, "http://"+caller.Proxy+"/orders/", strings.NewReader(sent))
		req.GetBody = nil
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		if err == nil && (resp.StatusCode != http.StatusOK || string(body) != sent) {
			return fmt.Errorf("%s: %s", resp.Status, body)
		}
		return err
	}
}

// runStreams talks on one connection throughout, and on others that last a few exchanges each.
func (tr *traffic) runStreams(name string, dial func() (net.Conn, error), lines func(n int) (send, want string)) {
	talk := func(conn net.Conn, n int) error {
		send, want := lines(n)
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		_, _ = io.WriteString(conn, send) // a failure shows in the read
		got, err := bufio.NewReader(conn).ReadString('\n')
		if err == nil && got != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return err
	}
	lasting, err := dial()
	if err != nil {
		tr.t.Fatal(err)
	}
	tr.closers = append(tr.closers, lasting)
	tr.run(name+" on one connection", func(n int) error { return talk(lasting, n) })
	tr.run(name, func(n int) error {
		conn, err := dial()
		if err != nil {
			return err
		}
		defer conn.Close()
		return errors.Join(talk(conn, n), talk(conn, n+1))
	})
}

func (tr *traffic) runGRPC(b *backends, caller *rig.Sidecar) {
	conn, err := grpc.NewClient("passthrough:///"+caller.Proxy, grpc.WithAuthority("stock.zk.local"), grpc.WithNoProxy(),
		grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		tr.t.Fatal(err)
	}
	tr.closers = append(tr.closers, conn)
	client := grpc_health_v1.NewHealthClient(conn)
	lifetime, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	tr.closers = append(tr.closers, closerFunc(cancel))
	tr.run("gRPC", func(int) error {
		_, err := client.Check(lifetime, &grpc_health_v1.HealthCheckRequest{})
		return err
	})
	stream, err := client.Watch(lifetime, &grpc_health_v1.HealthCheckRequest{Service: "watched"})
	if err != nil {
		tr.t.Fatal(err)
	}
	tr.run("gRPC on one stream", func(n int) error {
		_, err := stream.Recv()
		b.health.SetServingStatus("watched", grpc_health_v1.HealthCheckResponse_ServingStatus(1+n%2))
		return err
	})
}

type closerFunc func()

func (f closerFunc) Close() error {
	f()
	return nil
}
