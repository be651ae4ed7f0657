//go:build faults

package faults

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// markedFleet is instances of orders and a consumer, all at default settings, on one server.
type markedFleet struct {
	t              *testing.T
	server, chroot string
	consumer       *host
	instances      []*instance
}

func newMarkedFleet(t *testing.T) *markedFleet {
	t.Parallel()
	f := &markedFleet{t: t}
	f.server, f.chroot = zktest.Shared(t)
	f.consumer = f.newHost()
	return f
}

func (f *markedFleet) newHost(flags ...string) *host {
	relay := zktest.NewRelay(f.t, f.server)
	return &host{rig.StartSidecar(f.t, relay.Addr+f.chroot, flags...), []*zktest.Relay{relay}}
}

// add starts an instance whose service has one worker.
func (f *markedFleet) add(healthy bool, flags ...string) *instance {
	service := rig.NewService(f.t, rig.Loopback(11+len(f.instances)))
	service.Args = append(service.Args, "-workers", "1")
	service.Start()
	service.SetHealthy(healthy)
	in := &instance{f.newHost(service.Flags("orders", flags...)...), service}
	f.instances = append(f.instances, in)
	return in
}

func addrsOf(instances []*instance) (addrs []string) {
	for _, in := range instances {
		addrs = append(addrs, in.service.Addr)
	}
	slices.Sort(addrs)
	return addrs
}

func (f *markedFleet) awaitListed(instances ...*instance) {
	f.t.Helper()
	f.consumer.AwaitInstances("orders", addrsOf(instances)...)
}

// awaitLastResort waits until the consumer's status names exactly these as its last resort.
func (f *markedFleet) awaitLastResort(instances ...*instance) {
	f.t.Helper()
	zktest.Eventually(f.t, fmt.Sprint("the last resort is ", addrsOf(instances)), func() bool {
		return slices.ContainsFunc(f.consumer.Status().Followed, func(orders api.Followed) bool {
			return len(orders.Instances) == 0 && slices.EqualFunc(orders.LastResort, addrsOf(instances),
				func(in api.Instance, addr string) bool { return in.AddrPort().String() == addr })
		})
	})
}

func (f *markedFleet) order(in *instance, args ...string) {
	f.t.Helper()
	if result := in.Command(args...); result.Status != 0 {
		f.t.Fatalf("%v: %+v", args, result)
	}
}

// loseSession ends a sidecar's session, and keeps it from getting another.
func (f *markedFleet) loseSession(h *host) {
	f.t.Helper()
	id, o := h.Status().Session.ID, zktest.Observe(f.t, f.server)
	defer o.Conn.Close()
	h.each((*zktest.Relay).Refuse)
	zktest.Eventually(f.t, "the session has expired", func() bool {
		return !slices.ContainsFunc([]string{providers, "/zksidecar/marks/v1/orders"}, func(dir string) bool {
			return slices.ContainsFunc(o.Children(f.chroot+dir), func(child string) bool {
				_, stat, err := o.Conn.Exists(f.chroot + dir + "/" + child)
				return err != nil || fmt.Sprintf("%#x", uint64(stat.EphemeralOwner)) == id
			})
		})
	})
}

// post gives a request that must be answered by one of the instances.
func (f *markedFleet) post(name string, by ...*instance) func() error {
	return func() error {
		resp, err := rig.Client.Post("http://"+f.consumer.Proxy+"/"+name+"/", "text/plain", strings.NewReader("one order"))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		if err == nil && !slices.Contains(addrsOf(by), string(answer)) {
			return fmt.Errorf("%s gave %s: %s", name, resp.Status, answer)
		}
		return err
	}
}

func (f *markedFleet) callGRPC() func() error {
	conn, err := grpc.NewClient("passthrough:///"+f.consumer.Proxy, grpc.WithNoProxy(),
		grpc.WithAuthority("orders.zk.local"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = conn.Close() })
	return func() error {
		_, err := grpc_health_v1.NewHealthClient(conn).Check(f.t.Context(), &grpc_health_v1.HealthCheckRequest{})
		return err
	}
}

// underLoad makes each request 50 times a second while step runs, and 50 more times
// after it. None may fail.
func (f *markedFleet) underLoad(step func(), requests ...func() error) {
	f.t.Helper()
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		sent    int
		failed  []error
	)
	stepping, done := context.WithCancel(f.t.Context())
	running.Go(func() {
		ticker := time.NewTicker(20 * time.Millisecond)
		defer ticker.Stop()
		for after := 0; after < 50; <-ticker.C {
			if stepping.Err() != nil {
				after++
			}
			for _, request := range requests {
				running.Go(func() {
					err := request()
					mu.Lock()
					defer mu.Unlock()
					sent++
					if err != nil {
						failed = append(failed, err)
					}
				})
			}
		}
	})
	defer func() {
		done()
		running.Wait()
		f.t.Logf("%d of %d requests failed", len(failed), sent)
		if len(failed) > 0 {
			f.t.Errorf("the first: %v", failed[0])
		}
	}()
	step()
}
