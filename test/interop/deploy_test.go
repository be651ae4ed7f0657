//go:build interop

package interop

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// callPause keeps a caller busy without taking a whole core.
const callPause = 100 * time.Millisecond

// Both tests leave the drain delay, and the caller's caching, at their defaults.

func TestDefaultDeployFailsNoSpringCall(t *testing.T) {
	zk, storefront := rig.Parallel(t), zktest.Addr(t)
	_, port, _ := net.SplitHostPort(storefront)
	// The example turns the cache off, and Spring's default is on.
	spring := startJava(t, "spring", "Storefront", "--server.port="+port, "--spring.cloud.zookeeper.connect-string="+zk,
		"--spring.cloud.loadbalancer.cache.enabled=true")
	old, next := rig.NewService(t, "127.0.0.11"), rig.StartService(t, "127.0.0.12")
	leaving := rig.StartSidecar(t, zk, slices.Concat(old.Flags("orders", "--format=curator", "--"), old.Args)...)
	rig.StartSidecar(t, zk, next.Flags("orders", "--format=curator")...).AwaitPhase(api.Registered)
	leaving.AwaitPhase(api.Registered)
	awaitReady(spring)

	var lastCallToOld time.Time
	round := func() {
		for range 4 { // Spring takes instances in turn
			status, body := rig.Fetch(t, http.MethodGet, "http://"+storefront+"/call/orders")
			if status != http.StatusOK {
				t.Fatalf("a call failed: %d %s", status, body)
			} else if body == old.Addr {
				lastCallToOld = time.Now()
			}
		}
	}
	round() // fills the cache, so it lasts for as long as it can
	asked := time.Now()
	for leaving.Signal(syscall.SIGTERM); leaving.Running(); time.Sleep(callPause) {
		round()
	}
	round()
	t.Logf("Spring called the old instance for %v, which stopped after %v", lastCallToOld.Sub(asked), time.Since(asked))
	if lastCallToOld.Before(asked) {
		t.Error("Spring had no cache, so this proves nothing")
	}
}

func TestDefaultDeployFailsNoDubbo3Call(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "dubbo3")
	old, next := f.unregistered("old"), f.unregistered("next")
	caller := consumer{f.start("Consumer", "caller", nil)}
	awaitReady(old.javaPeer, next.javaPeer, caller.javaPeer)
	register := func(p provider, flags ...string) *rig.Sidecar {
		s := rig.StartSidecar(t, f.zk, append(flags, "--service", greeter, "--advertise", hostIP, "--port", p.port, "--protocol=dubbo", "--check-interval=100ms")...)
		s.AwaitPhase(api.Registered)
		return s
	}
	leaving := register(old)
	caller.awaitAnswersFrom("old")
	// A consumer applies its first ten changes at once, and delays later ones.
	for i := range 15 {
		f.nodes.Put("/dubbo/"+greeter+"/providers/"+url.QueryEscape("dubbo://"+old.addr()+"/"+greeter+"?group=other"+strconv.Itoa(i)), "")
		caller.call()
	}

	// As in a rolling deploy, the old instance leaves just after the new one has come.
	register(next)
	asked := time.Now()
	var lastCallToOld time.Time
	round := func() (toOld int) {
		answers := caller.call()
		if answers["failed"] > 0 {
			t.Fatalf("calls failed: %v", answers)
		}
		return answers["old"]
	}
	for leaving.Signal(syscall.SIGTERM); leaving.Running(); time.Sleep(callPause) {
		if round() > 0 {
			lastCallToOld = time.Now()
		}
	}
	t.Logf("Dubbo called the old instance for %v, which could stop after %v", lastCallToOld.Sub(asked), time.Since(asked))
	if round() > 0 {
		t.Error("the consumer still calls the old instance, whose stop would cut those calls")
	}
	old.kill()
	round()
}
