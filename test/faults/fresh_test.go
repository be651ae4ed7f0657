//go:build faults

package faults

import (
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// TestFresh is not parallel, because its bounds are the tightest.
func TestFresh(t *testing.T) {
	w := newCluster(t, scaledTimers)
	w.tolerance = 300 * time.Millisecond // only for the test's own polling
	w.changesArriveWithin50ms()
	w.flappingWritesNothing()
	w.deadServiceLeaves()
	w.frozenServiceLeaves()
	w.supervisedServiceLeavesAtOnce()
	w.deadHostLeaves()
	w.frozenSidecarLeavesAndComesBack()
}

func (w *cluster) changesArriveWithin50ms() {
	o := zktest.Observe(w.t, w.zk.ConnectString())
	node := func(i int) string {
		return "/dubbo/many/providers/" + url.QueryEscape(fmt.Sprintf("http://127.0.1.%d:80/many", i+1))
	}
	answers := func(want int) {
		for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(200 * time.Microsecond) {
			if reply, err := w.consumer.Query("udp", "all.many.zk.local", dns.TypeA); err == nil && len(reply.Answer) == want {
				return
			} else if time.Now().After(deadline) {
				w.t.Fatalf("want %d answers: %v, %v", want, reply, err)
			}
		}
	}
	for i := range 10 {
		o.Put(node(i), "")
	}
	answers(10)
	var delays, controls []time.Duration
	for i := range 500 {
		began := time.Now()
		if i%2 == 0 {
			o.Remove(node(i / 2 % 10))
		} else {
			o.Put(node(i/2%10), "")
		}
		written := time.Now()
		answers(9 + i%2)
		arrived := time.Now()
		o.Children("/dubbo/many/providers")
		delays, controls = append(delays, arrived.Sub(written)), append(controls, written.Sub(began)+time.Since(arrived))
	}
	slices.Sort(delays)
	slices.Sort(controls)
	// The control is a plain client's write and listing. The sidecar has no part in it, so
	// only a busy machine can raise a bound. That raises the median's far less than the p99's.
	for _, percentile := range []int{50, 99} {
		delay, control := delays[len(delays)*percentile/100], controls[len(controls)*percentile/100]
		bound := max(50*time.Millisecond, 3*control)
		w.t.Logf("a change reaches DNS in %v at p%d (bound %v, control %v)", delay, percentile, bound, control)
		if delay > bound {
			w.t.Errorf("p%d is %v", percentile, delay)
		}
	}
}

func (w *cluster) flappingWritesNothing() {
	// The check passes until the file exists, and then fails two times in three.
	counter := filepath.Join(w.t.TempDir(), "probes")
	check := fmt.Sprintf(`exec:[ ! -e %[1]s ] || { echo >> %[1]s; [ $(($(wc -l < %[1]s) %% 3)) = 0 ]; }`, counter)
	// It gets one server. With several, it would compare them at a random time, with transactions.
	relay := zktest.NewRelay(w.t, w.zk.Servers[0].Addr)
	flags := append(w.flags(), "--service", "flapper", "--port", "80", "--check", check, "--check-interval", "50ms", "--check-timeout", "20s")
	flapper := &host{rig.StartSidecar(w.t, relay.Addr, flags...), []*zktest.Relay{relay}}
	flapper.AwaitPhase(api.Registered)
	zktest.Eventually(w.t, "the sidecar's own node is complete", func() bool {
		return strings.Contains(rig.Run(w.t, "sidecars", "--zk", w.zk.ConnectString()).Stdout, "flapper@")
	})
	o := zktest.Observe(w.t, w.zk.ConnectString())
	address := registry.DefaultLayout.Occupants(registry.AddressOf(netip.MustParseAddrPort("127.0.0.1:80")))
	zktest.Eventually(w.t, "it has a node for its address", func() bool { return len(o.Children(address)) == 1 })
	before := flapper.writes()
	w.must(os.WriteFile(counter, nil, 0o600))
	zktest.Eventually(w.t, "the check has flapped ten times", func() bool {
		probes, _ := os.ReadFile(counter)
		return len(probes) >= 30
	})
	if n := flapper.writes() - before; n != 0 || before == 0 {
		w.t.Errorf("%d writes to register, and %d while flapping", before, n)
	}
	flapper.Stop()
}

func (w *cluster) deadServiceLeaves() {
	in, began := w.instances[0], time.Now()
	w.load.crash(in.service.Kill)
	w.within(began, fall*w.interval+time.Second, "a dead service left", w.sees(in))
	in.service.Start()
	w.settled()
}

func (w *cluster) frozenServiceLeaves() {
	in, began := w.instances[1], time.Now()
	in.service.Signal(syscall.SIGSTOP)
	w.within(began, fall*(w.interval+w.timeout)+time.Second, "a frozen service left", w.sees(in))
	in.service.Signal(syscall.SIGCONT)
	w.settled()
}

func (w *cluster) supervisedServiceLeavesAtOnce() {
	in, began := w.supervised(), time.Now()
	w.load.crash(func() { w.killSupervised() })
	w.within(began, 50*time.Millisecond, "a supervised service left", w.sees(in))
	if status := in.Wait(); status != 128+int(syscall.SIGKILL) {
		w.t.Errorf("the sidecar's exit status is %d", status)
	}
	in.Start()
	w.settled()
}

// killSupervised kills the service and not its sidecar.
func (w *cluster) killSupervised() {
	output := w.supervised().Output()
	var pid int
	if _, err := fmt.Sscanf(output[strings.LastIndex(output, "pid="):], "pid=%d", &pid); err != nil {
		w.t.Fatal(err)
	}
	w.must(syscall.Kill(pid, syscall.SIGKILL))
	zktest.Eventually(w.t, "the service is dead", func() bool { return syscall.Kill(pid, 0) != nil })
}

func (w *cluster) deadHostLeaves() {
	in, began := w.instances[0], time.Now()
	in.each((*zktest.Relay).Stall)
	in.Kill()
	w.load.crash(in.service.Kill)
	w.within(began, w.session+zkTick, "a dead host left", w.sees(in))
	in.each((*zktest.Relay).Heal)
	in.service.Start()
	in.Start()
	w.settled()
}

func (w *cluster) frozenSidecarLeavesAndComesBack() {
	in, began := w.instances[1], time.Now()
	in.Signal(syscall.SIGSTOP)
	w.within(began, w.session+zkTick, "a frozen sidecar left", w.sees(in))
	in.Signal(syscall.SIGCONT)
	w.repaired(time.Now(), "thawed sidecar")
}
