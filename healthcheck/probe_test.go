package healthcheck

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func loopback(port int) Target {
	return Target{Addr: netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(port)), Protocol: "http"}
}

func at(listener net.Listener, protocol string) Target {
	target := loopback(listener.Addr().(*net.TCPAddr).Port)
	target.Protocol = protocol
	return target
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// probeOnce takes "" for the default check.
func probeOnce(t *testing.T, text string, target Target, timeout time.Duration) (string, error) {
	t.Helper()
	return probeWith(t, text, target, Options{Timeout: timeout})
}

func probeWith(t *testing.T, text string, target Target, opts Options) (string, error) {
	t.Helper()
	check, err := Parse(text)
	if text == "" {
		check = Default(target.Protocol)
	} else if err != nil {
		t.Fatal(err)
	}
	return NewMonitor(opts, nil, slog.New(slog.DiscardHandler)).probe(context.Background(), check, target)
}

func TestProbes(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/up", r.URL.Path == "/guarded" && user+password == "ab":
			w.WriteHeader(http.StatusNoContent)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/up", http.StatusFound)
		default:
			http.Error(w, "database\nis down", http.StatusServiceUnavailable)
		}
	})
	plain, secure, h2c := httptest.NewUnstartedServer(handler), httptest.NewTLSServer(handler), httptest.NewUnstartedServer(handler)
	plain.Config.DisableGeneralOptionsHandler = true
	h2c.Config.Protocols = new(http.Protocols)
	h2c.Config.Protocols.SetUnencryptedHTTP2(true)
	plain.Start()
	h2c.Start()
	defer plain.Close()
	defer secure.Close()
	defer h2c.Close()

	rpc, statuses, rpcListener := grpc.NewServer(), health.NewServer(), listen(t)
	statuses.SetServingStatus("pkg.Sick", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	grpc_health_v1.RegisterHealthServer(rpc, statuses)
	go func() { _ = rpc.Serve(rpcListener) }()
	defer rpc.Stop()

	web, closed := at(plain.Listener, "http"), loopback(zktest.Port(t))
	for _, c := range []struct {
		check   string
		target  Target
		failure string // empty if it passes
	}{
		{"", web, ""},
		{"", at(secure.Listener, "https"), ""},
		{"", at(h2c.Listener, "h2c"), ""},
		{"", closed, "refused"},
		{"", at(rpcListener, "grpc"), ""},
		{"", at(h2c.Listener, "tri"), ""},
		{"", at(plain.Listener, "grpc"), "correct --protocol"},
		{"/up", at(h2c.Listener, "tri"), ""},
		{"/up", web, ""},
		{"/up", at(secure.Listener, "https"), ""},
		{"/up", at(h2c.Listener, "h2c"), ""},
		{"/down", web, "503 Service Unavailable from " + web.Addr.String() + ": database is down"},
		{"/moved", web, "302"},
		{plain.URL + "/up", closed, ""},
		{"http://a:b@" + web.Addr.String() + "/guarded", closed, ""},
		{"http://:" + strconv.Itoa(int(web.Addr.Port())) + "/up", closed, ""},
		{"tcp", web, ""},
		{"tcp", closed, "refused"},
		{"tcp://" + web.Addr.String(), closed, ""},
		{"grpc", at(rpcListener, "grpc"), ""},
		{"grpc:///pkg.Sick", at(rpcListener, "grpc"), "not SERVING"},
		{"grpc:///pkg.Absent", at(rpcListener, "grpc"), "status 5 from " + rpcListener.Addr().String() + ": unknown service"},
		{"grpc", at(h2c.Listener, "grpc"), "not gRPC: 503"},
		{"exec:true", closed, ""},
		{"exec:echo no disk >&2; exit 3", closed, "exit status 3 no disk"},
		{"exec:head -c 1000000 /dev/zero", closed, ""},
	} {
		output, err := probeOnce(t, c.check, c.target, 20*time.Second)
		if (err == nil) != (c.failure == "") || (err != nil && !strings.Contains(err.Error(), c.failure)) || len(output) > maxOutput {
			t.Errorf("%q on %v: got %q, %v; want failure %q", c.check, c.target, output, err, c.failure)
		}
	}
}

func TestHangingProbeFailsAndClosesItsSocket(t *testing.T) {
	for _, c := range [][2]string{{"", "http"}, {"/up", "https"}, {"/h2", "h2c"}, {"grpc", "grpc"}, {"", "grpc"}, {"", "tri"}, {"", "dubbo"}} {
		check, protocol := c[0], c[1]
		frozen := listen(t) // the kernel accepts, and nobody answers
		if _, err := probeOnce(t, check, at(frozen, protocol), 300*time.Millisecond); err == nil || !strings.Contains(err.Error(), "no answer within 300ms from "+frozen.Addr().String()) {
			t.Errorf("%q: got %v", check, err)
		}
		conn, err := frozen.Accept()
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
		if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
			t.Errorf("%q left its socket open", check)
		}
		conn.Close()
	}
}

func TestCommandLeavesNoProcess(t *testing.T) {
	var reaping sync.WaitGroup
	reaping.Go(func() { process.ReapOrphans(t.Context()) })
	t.Cleanup(reaping.Wait)
	for ending, hangs := range map[string]bool{"wait": true, "true": false} {
		file := filepath.Join(t.TempDir(), "pid")
		if _, err := probeOnce(t, "exec:sleep 60 & echo $! > "+file+"; "+ending, Target{}, 2*time.Second); (err != nil) != hangs {
			t.Errorf("%s: got %v", ending, err)
		}
		text, _ := os.ReadFile(file)
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			t.Fatal(err)
		}
		zktest.Eventually(t, "the grandchild is gone", func() bool { return syscall.Kill(pid, 0) != nil })
	}
}
