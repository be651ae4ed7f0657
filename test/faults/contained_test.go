//go:build faults

package faults

import (
	"bufio"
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
			addr, chroot := zktest.Shared(t)
			zk := zktest.Observe(t, addr+chroot)
			hung := startFakeFleet(t, zk, "hung", 100)[0]
			hung.Sickness.Store(&rig.Sicknesses[slices.IndexFunc(rig.Sicknesses, func(s rig.Sickness) bool { return s.Name == "hung" })])
			startFakeFleet(t, zk, "other", 100)
			service := rig.NewService(t, rig.Loopback(11))
			caller := rig.NewSidecar(t, addr+chroot, slices.Concat(service.Flags("orders", "--"), service.Args)...)
			caller.Args = append([]string{"sh", "-c", limit + `; exec "$@"`, "sh"}, caller.Args...)
			caller.Start()
			caller.AwaitPhase(api.Registered)

			var refused atomic.Int64
			for sent := int64(1); refused.Load() < 200; sent++ {
				if sent > 4000 {
					t.Fatalf("%d requests are open, and %d were refused", hung.Requests.Load(), refused.Load())
				}
				leaveOpen(t, caller, lack, &refused)
				if sent%20 == 0 {
					zktest.Eventually(t, "each request is open or refused", func() bool { return hung.Requests.Load()+refused.Load() == sent })
				}
			}
			t.Logf("%d requests are open", hung.Requests.Load())

			// This outlasts the three failed checks that would deregister the service.
			if failed := countFailed(rig.SendSteadily("http://"+caller.Proxy+"/other/", 100, 40*time.Millisecond)); failed > 0 {
				t.Errorf("%d calls to another service failed", failed)
			}
			if answer := caller.Ask("tcp", "orders.zk.local", dns.TypeA); len(answer.Answer) != 1 {
				t.Errorf("DNS answers %v", answer)
			}
			if host := caller.Status().Services[0]; host.Phase != api.Registered || !host.Deregistered.IsZero() {
				t.Errorf("the host service: %+v", host)
			}
		})
	}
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
