//go:build faults

package faults

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestLastResort(t *testing.T) {
	t.Parallel()
	t.Run("never", func(t *testing.T) { newMarkedFleet(t).neverThoseTakenOut() })
	t.Run("overload", func(t *testing.T) { newMarkedFleet(t).overloaded() })
	t.Run("dependency", func(t *testing.T) { newMarkedFleet(t).sharedDependencyFails() })
	t.Run("sessions", func(t *testing.T) { newMarkedFleet(t).providersLoseZooKeeper() })
}

func (f *markedFleet) overloaded() {
	all := []*instance{f.add(true), f.add(true), f.add(true)}
	f.awaitListed(all...)
	// Other callers keep 3 s of work in each queue, so the checks time out.
	overloading, stop := context.WithCancel(f.t.Context())
	var others sync.WaitGroup
	defer others.Wait()
	defer stop()
	for _, in := range slices.Repeat(all, 30) {
		others.Go(func() {
			for overloading.Err() == nil {
				if resp, err := rig.Client.Get("http://" + in.service.Addr + "/?sleep=100ms"); err == nil {
					_ = resp.Body.Close()
				}
			}
		})
	}
	f.underLoad(func() { f.awaitLastResort(all...) }, f.post("orders", all...))
}

func (f *markedFleet) sharedDependencyFails() {
	canary := f.add(true, "--protocol", "grpc", "--tag", "canary")
	all := []*instance{canary, f.add(true, "--protocol", "grpc"), f.add(true, "--protocol", "grpc")}
	f.awaitListed(all...)
	f.underLoad(func() {
		// One that fails alone has no last resort, so the canary is not the first.
		all[1].service.SetHealthy(false)
		f.awaitListed(canary, all[2])
		canary.service.SetHealthy(false)
		all[2].service.SetHealthy(false)
		f.awaitLastResort(all...)
	}, f.post("orders", all...), f.post("canary.orders", canary), f.callGRPC())

	if reply := f.consumer.Ask("udp", "orders.zk.local", dns.TypeA); len(reply.Answer) > 0 {
		f.t.Errorf("DNS gives %v", reply.Answer)
	}
	if status, body := f.consumer.Get("/leader.orders/"); status != http.StatusServiceUnavailable {
		f.t.Errorf("the leader gives %d %s", status, body)
	}
	if reply := f.connect("orders.zk.local:80"); !strings.HasPrefix(reply, "HTTP/1.1 503") {
		f.t.Errorf("a tunnel gives %q", reply)
	}
	for path, want := range map[string]string{"/": "as a last resort", "/metrics": `zksidecar_last_resort_instances{service="orders"} 3`} {
		if _, body := rig.Fetch(f.t, http.MethodGet, "http://"+f.consumer.Admin+path); !strings.Contains(body, want) {
			f.t.Errorf("%s does not have %q", path, want)
		}
	}
	if result := f.consumer.Command("status"); !strings.Contains(result.Stdout, "last resort") {
		f.t.Errorf("status says %+v", result)
	}

	// A caller that never saw them listed.
	f.consumer = f.newHost()
	f.underLoad(func() {
		f.awaitLastResort(all...)
		all[1].service.SetHealthy(true)
		f.awaitListed(all[1])
	}, f.post("orders", all...), f.post("canary.orders", canary))
	f.underLoad(func() {}, f.post("orders", all[1]))
}

// connect asks the consumer for a tunnel, and returns the start of the reply.
func (f *markedFleet) connect(target string) string {
	conn, err := net.Dial("tcp", f.consumer.Proxy)
	if err != nil {
		f.t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", target)
	reply, _ := io.ReadAll(io.LimitReader(conn, int64(len("HTTP/1.1 200"))))
	return string(reply)
}

func (f *markedFleet) providersLoseZooKeeper() {
	all := []*instance{f.add(true), f.add(true, "--format", "curator"), f.add(true, "--format", "both")}
	f.awaitListed(all...)
	f.underLoad(func() {
		for _, in := range all {
			in.each((*zktest.Relay).Refuse)
		}
		f.awaitLastResort(all...)
	}, f.post("orders", all...))
}

// Every service here still answers, so a request that went to it would succeed.
func (f *markedFleet) neverThoseTakenOut() {
	first, second, drained, inMaintenance, stopped := f.add(true), f.add(true), f.add(true), f.add(true), f.add(true, "--drain-delay", "0s")
	f.awaitListed(f.instances...)
	f.add(false)
	f.add(false).AwaitPhase(api.Unhealthy)

	first.service.SetHealthy(false)
	f.order(inMaintenance, "maint", "on")
	stopped.Stop()
	f.order(drained, "drain")
	f.loseSession(drained.host)
	f.awaitListed(second)
	f.order(second, "maint", "on")
	f.awaitListed()
	f.underLoad(func() {}, func() error {
		resp, err := rig.Client.Get("http://" + f.consumer.Proxy + "/orders/")
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		answer, _ := io.ReadAll(resp.Body)
		if resp.Header.Get("X-Zksidecar-Error") != "no-instances" {
			return fmt.Errorf("a request reached %s", answer)
		}
		return nil
	})

	f.order(second, "maint", "off")
	f.awaitListed(second)
	f.underLoad(func() {
		second.service.SetHealthy(false)
		f.awaitLastResort(first, second)
	}, f.post("orders", first, second))
}

func TestMarkEndsAHold(t *testing.T) {
	f := newMarkedFleet(t)
	stays, drained := f.add(true), f.add(true)
	f.awaitListed(stays, drained)
	f.underLoad(func() {
		f.consumer.each((*zktest.Relay).Refuse)
		f.order(drained, "drain")
		zktest.Eventually(t, "the consumer's session is lost", func() bool { return f.consumer.Status().Session.State == "lost" })
		f.consumer.each((*zktest.Relay).Heal)
		healed := time.Now()
		var orders api.Service
		zktest.Eventually(t, "the consumer is back", func() bool { orders = f.consumer.orders(); return !orders.Stale })
		t.Logf("back after %v", time.Since(healed))
		if len(orders.Instances) != 1 {
			t.Errorf("its first live listing is %+v", orders.Instances)
		}
	}, f.post("orders", stays, drained))
	f.underLoad(func() {}, f.post("orders", stays))
}
