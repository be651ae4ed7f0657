package healthcheck

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/zktest"
)

// Not parallel, because it takes the descriptors of the whole process.
func TestOurOwnShortageIsNoFailedCheck(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	defer syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) //nolint:errcheck // lowering it has worked
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 3, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	for _, kind := range []Check{{kind: tcpConnect}, {kind: anyReply}, {kind: grpcHealth}, {kind: http2Ping}, {kind: command, command: "true"}} {
		m := NewMonitor(Options{Checks: []Check{kind}, Interval: time.Millisecond, Timeout: time.Minute, Rise: 1, Fall: 1}, nil, slog.New(slog.DiscardHandler))
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() {
			m.Run(ctx, Target{Addr: netip.MustParseAddrPort(server.Listener.Addr().String()), Protocol: "http"}, func(Health) {})
		})
		zktest.Eventually(t, "three probes have failed", func() bool { return m.Results()[0].Failures >= 3 })
		stop()
		running.Wait()
		if got := m.Results()[0]; got.Health != Unknown {
			t.Errorf("%+v", got)
		}
	}
}
