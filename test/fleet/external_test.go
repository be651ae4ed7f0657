//go:build fleet

package fleet

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestSeveralSidecarsVouchForAnExternalService(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	connect, service := addr+chroot, rig.StartService(t, "127.0.0.1")
	_, port, _ := net.SplitHostPort(service.Addr)
	name := "localhost:" + port
	file := rig.TempFile(t, "sidecar.yaml", fmt.Sprintf("advertise: 127.0.0.9\nservices:\n- {service: billing, external: %q, check: /health, format: both}\n", name))
	var vouchers []*rig.Sidecar
	for range 4 {
		s := rig.StartSidecar(t, connect, slices.Concat(rig.Fast, []string{"--config", file, "--session-timeout=3s"})...)
		s.AwaitPhase(api.Registered)
		vouchers = append(vouchers, s)
	}
	o, caller := zktest.Observe(t, connect), rig.StartSidecar(t, connect)
	caller.AwaitInstances("billing", service.Addr)
	// holder waits until one live sidecar has the nodes. A second node would double the
	// share that Dubbo and Spring give the address.
	holder := func() (holder *rig.Sidecar) {
		t.Helper()
		zktest.Eventually(t, "one sidecar has the nodes", func() bool {
			holders := slices.DeleteFunc(slices.Clone(vouchers), func(s *rig.Sidecar) bool {
				status := s.Status().Services[0]
				if status.Problem != "" {
					t.Fatal(status.Problem)
				}
				return len(status.Nodes) == 0
			})
			if len(holders) == 1 {
				holder = holders[0]
			}
			return holder != nil
		})
		dubbo, curator := o.Children("/dubbo/billing/providers"), o.Children("/services/billing")
		if len(dubbo) != 1 || len(curator) != 1 || !strings.HasPrefix(curator[0], name) {
			t.Fatalf("the nodes are %v and %v", dubbo, curator)
		}
		return holder
	}
	without := func(gone *rig.Sidecar) {
		vouchers = slices.DeleteFunc(vouchers, func(s *rig.Sidecar) bool { return s == gone })
	}

	var sending sync.WaitGroup
	var done atomic.Bool
	var sent, failed atomic.Int64
	sending.Go(func() {
		for ; !done.Load() && t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			res, err := rig.Client.Head("http://" + caller.Proxy + "/billing/")
			sent.Add(1)
			if err != nil || res.Body.Close() != nil || res.StatusCode != http.StatusOK {
				failed.Add(1)
			}
		}
	})
	t.Cleanup(sending.Wait)
	crashed := holder()
	crashed.Kill()
	without(crashed)
	stopped := holder()
	stopped.Stop()
	without(stopped)
	upgraded := holder()
	rig.AwaitExit(t, upgraded.Upgrade())
	if holder() != upgraded {
		t.Error("an upgrade moved the nodes to another sidecar")
	}
	for range 4 {
		drained := holder()
		drained.Command("drain")
		holder()
		drained.Command("resume")
		drained.AwaitPhase(api.Registered)
	}
	done.Store(true)
	sending.Wait()
	t.Logf("%d requests", sent.Load())
	if failed.Load() > 0 || sent.Load() < 100 {
		t.Errorf("%d of %d requests failed", failed.Load(), sent.Load())
	}

	for _, verb := range []string{"disable --force", "enable"} {
		if result := rig.Run(t, append(strings.Fields(verb), "--zk", connect, "billing", name)...); result.Status != 0 {
			t.Fatalf("%s: %+v", verb, result)
		}
		zktest.Eventually(t, verb+" takes effect", func() bool { return (len(caller.Instances("billing")) == 1) == (verb == "enable") })
	}
	service.SetHealthy(false)
	caller.AwaitInstances("billing")
	service.SetHealthy(true)
	caller.AwaitInstances("billing", service.Addr)
}
