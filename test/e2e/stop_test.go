package e2e

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// tunnel is an open connection through a tcp:// upstream to a rig.Service.
type tunnel struct {
	net.Conn
	t       *testing.T
	replies *bufio.Reader
}

func openTunnel(t *testing.T, addr string) tunnel {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	opened := tunnel{conn, t, bufio.NewReader(conn)}
	opened.use()
	return opened
}

func (c tunnel) use() {
	c.t.Helper()
	_, _ = io.WriteString(c, "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
	resp, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		c.t.Fatalf("the tunnel is cut: %v", err)
	}
	resp.Body.Close()
}

func TestPortsServeUntilTheOpenStreamsHaveEnded(t *testing.T) {
	zk := rig.Parallel(t)
	raw := zktest.Addr(t)
	rig.StartOrders(t, zk, "127.0.0.1")
	s := rig.StartSidecar(t, zk, "--upstream=orders=tcp://"+raw, "--stop-timeout=10m")
	early := openTunnel(t, raw)
	s.Signal(syscall.SIGTERM)
	s.AwaitOutput("stopping")
	for began := time.Now(); time.Since(began) < time.Second; time.Sleep(10 * time.Millisecond) {
		if status, body := rig.Fetch(t, http.MethodPost, "http://"+s.Proxy+"/orders/"); status != http.StatusOK {
			t.Fatalf("%d %s", status, body)
		}
		s.Ask("udp", "orders.zk.local", dns.TypeA)
		early.use()
	}
	openTunnel(t, raw) // this one came too late to delay the stop
	early.Close()
	if status := s.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}
