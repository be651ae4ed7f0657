//go:build clients

package clients

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func listenOnLoopback(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// registerGRPC starts a server, and has it registered.
func (s fixture) registerGRPC(t *testing.T, service string, server *grpc.Server) {
	listener := listenOnLoopback(t)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	s.register(t, service, "grpc", listener.Addr().String())
}

func dialGRPC(t *testing.T, addr string) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithNoProxy(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestGRPCIsBalancedPerCall(t *testing.T) {
	t.Parallel()
	port := zktest.Addr(t)
	s := startFixture(t, "--upstream", "stock="+port)
	// The two instances differ in what they say of the service "which".
	for _, says := range []grpc_health_v1.HealthCheckResponse_ServingStatus{grpc_health_v1.HealthCheckResponse_SERVING, grpc_health_v1.HealthCheckResponse_NOT_SERVING} {
		server, checks := grpc.NewServer(), health.NewServer()
		checks.SetServingStatus("which", says)
		grpc_health_v1.RegisterHealthServer(server, checks)
		s.registerGRPC(t, "stock", server)
	}

	conn := dialGRPC(t, port)
	seen := spread{}
	for range 200 {
		answer, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: "which"})
		if err != nil {
			t.Fatal(err)
		}
		seen[answer.GetStatus().String()]++
	}
	seen.wantEach(t, 0.3, 0.7, "SERVING", "NOT_SERVING")
}

func TestHTTPSInstance(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(ordersHandler()) // its certificate names 127.0.0.1 and *.example.com
	defer server.Close()
	addr := server.Listener.Addr().String()
	ca := rig.TempFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	s := startFixture(t, "--upstream-ca", ca, "--domain", "example.com")
	s.register(t, "vault", "https", addr)

	if status, body := s.Get("/vault"); body != addr {
		t.Errorf("with TLS begun by the sidecar: %d %s", status, body)
	}
	// curl leaves the name to the proxy, and resolves nothing itself.
	if body := rig.Output(t, "env", s.withProxy("curl", "--disable", "--silent", "--show-error", "--cacert", ca, "https://vault.example.com/")...); body != addr {
		t.Errorf("with TLS through CONNECT: %s", body)
	}
}

func TestRawTCP(t *testing.T) {
	t.Parallel()
	database, counter := zktest.Addr(t), zktest.Addr(t)
	s := startFixture(t, "--upstream", "db=tcp://"+database, "--upstream", "counter=tcp://"+counter)

	// ZooKeeper itself serves as a database with a binary protocol.
	server, chroot, _ := strings.Cut(s.connect, "/")
	s.register(t, "db", "tcp", server)
	if got := rig.Run(t, "services", "--zk", database+"/"+chroot); got.Status != 0 || !strings.Contains(got.Stdout, "orders") {
		t.Errorf("a ZooKeeper client through the tunnel: %+v", got)
	}

	listener := listenOnLoopback(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			received, _ := io.Copy(io.Discard, conn)
			fmt.Fprint(conn, received)
			conn.Close()
		}
	}()
	s.register(t, "counter", "tcp", listener.Addr().String())
	if got := rig.Output(t, "python3", "testdata/http_clients.py", "half-close", "tcp://"+counter); got != "1000000" {
		t.Errorf("after a half-close came %q", got)
	}
}

func TestRunningOutOfDescriptors(t *testing.T) {
	t.Parallel()
	const limit = 64
	s := startFixture(t)
	if err := unix.Prlimit(s.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil); err != nil {
		t.Fatal(err)
	}
	var conns []net.Conn
	for range 2 * limit {
		conn, err := net.Dial("tcp", s.upstream)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, "\r\n") // silent connections are accepted late, and in any order
		conns = append(conns, conn)
	}
	const warning = "too few file descriptors"
	s.AwaitOutput(warning)

	ask := func(conn net.Conn) string {
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
		fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
		answer, _ := io.ReadAll(conn)
		return string(answer)
	}
	// The clients that have been idle longest make room.
	_ = conns[0].SetDeadline(time.Now().Add(30 * time.Second))
	if _, err := conns[0].Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
		t.Errorf("the first client is still connected: %v", err)
	}
	for _, conn := range conns[:len(conns)-1] {
		conn.Close()
	}
	// One that waited in the kernel's queue gets in.
	if got := ask(conns[len(conns)-1]); !strings.HasPrefix(got, "HTTP/1.1 ") {
		t.Errorf("the client that waited got %q", got)
	}
	awaitAnswerers(t, "http://"+s.upstream, s.instances...)
	if log := s.Output(); strings.Contains(log, "ejected") || strings.Count(log, warning) != 1 {
		t.Errorf("want one warning, and no instance blamed:\n%s", log)
	}
}
