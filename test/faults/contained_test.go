//go:build faults

package faults

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// A stalled log is in test/e2e.
func TestContained(t *testing.T) {
	t.Parallel()
	for lack, limit := range map[string]string{"descriptors": "ulimit -n 400", "memory": "export GOMEMLIMIT=36MiB"} {
		t.Run(lack, func(t *testing.T) {
			caller := startLimited(t, limit)
			hung := caller.hung

			var refused atomic.Int64
			for sent := int64(1); refused.Load() < 200; sent++ {
				if sent > 4000 {
					t.Fatalf("%d requests are open, and %d were refused", hung.Requests.Load(), refused.Load())
				}
				leaveOpen(t, caller.Sidecar, lack, &refused)
				if sent%20 == 0 {
					zktest.Eventually(t, "each request is open or refused", func() bool { return hung.Requests.Load()+refused.Load() == sent })
				}
			}
			t.Logf("%d requests are open", hung.Requests.Load())

			caller.expectUnharmed()
		})
	}
}

// limited is a sidecar with a limit. It runs the service "orders", and calls "hung", "other" and those of rig.ServeLarge.
type limited struct {
	*rig.Sidecar
	t    *testing.T
	hung *rig.FakeInstance
	// tunnel is a tcp:// upstream to "hung".
	tunnel string
}

// startLimited runs the shell command limit before the sidecar.
func startLimited(t *testing.T, limit string) *limited {
	addr, chroot := zktest.Shared(t)
	zk := zktest.Observe(t, addr+chroot)
	l := &limited{t: t, hung: startFakeFleet(t, zk, "hung", 100)[0], tunnel: zktest.Addr(t)}
	l.hung.Sickness.Store(&rig.Sicknesses[slices.IndexFunc(rig.Sicknesses, func(s rig.Sickness) bool { return s.Name == "hung" })])
	startFakeFleet(t, zk, "other", 100)
	rig.ServeLarge(t, zk, "127.0.0.1")
	service := rig.NewService(t, rig.Loopback(11))
	flags := []string{"--check-interval", "200ms", "--check-timeout", "20s", "--connect-timeout", "20s", "--upstream", "hung=tcp://" + l.tunnel, "--"}
	l.Sidecar = rig.NewSidecar(t, addr+chroot, slices.Concat(service.Flags("orders", flags...), service.Args)...)
	l.Args = append([]string{"sh", "-c", limit + `; exec "$@"`, "sh"}, l.Args...)
	l.Start()
	l.AwaitPhase(api.Registered)
	return l
}

// expectUnharmed outlasts the three failed checks that would deregister the service.
func (l *limited) expectUnharmed() {
	l.t.Helper()
	client := rig.NewClient(l.t, false)
	client.Timeout = 20 * time.Second
	defer client.CloseIdleConnections()
	for range 16 {
		if err := l.call(client, "other"); err != nil {
			l.t.Fatalf("a call to another service: %v", err)
		}
		client.CloseIdleConnections() // so that the port has to accept
		time.Sleep(40 * time.Millisecond)
	}
	if answer := l.Ask("tcp", "orders.zk.local", dns.TypeA); len(answer.Answer) != 1 {
		l.t.Errorf("DNS answers %v", answer)
	}
	if host := l.Status().Services[0]; host.Phase != api.Registered || !host.Deregistered.IsZero() {
		l.t.Errorf("the host service: %+v", host)
	}
}

// call sends a POST, which no client sends again by itself.
func (l *limited) call(client *http.Client, service string) error {
	res, err := client.Post("http://"+l.Proxy+"/"+service+"/", "text/plain", strings.NewReader("x"))
	if err != nil {
		return err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err == nil && res.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", res.Status, body)
	}
	return err
}

// leaveOpen sends a request to the hung service, and counts it if it is refused for that lack.
func leaveOpen(t *testing.T, caller *rig.Sidecar, lack string, refused *atomic.Int64) {
	conn, err := net.Dial("tcp", caller.Proxy)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_, _ = io.WriteString(conn, "POST /hung/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\nx")
	go func() {
		defer conn.Close()
		if res, err := http.ReadResponse(bufio.NewReader(conn), nil); err == nil {
			defer res.Body.Close()
			if body, _ := io.ReadAll(res.Body); res.Header.Get("X-Zksidecar-Error") == "overloaded" && strings.Contains(string(body), lack) {
				refused.Add(1)
			}
		}
	}()
}
