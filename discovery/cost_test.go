package discovery

import (
	"fmt"
	"log/slog"
	"net/url"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// BenchmarkChange gives the CPU time that each of 20 callers spends when an instance joins or leaves.
// With "asked", each also makes a snapshot after every change, as for a service that is in steady use.
func BenchmarkChange(b *testing.B) {
	for _, kind := range []string{"unasked", "asked", "mapped"} {
		for _, size := range []int{50, 1000, 3000} {
			b.Run(fmt.Sprint(kind, "/", size), func(b *testing.B) { benchmarkChange(b, kind, size) })
		}
	}
}

func benchmarkChange(b *testing.B, kind string, size int) {
	const callers = 20
	addr, chroot := zktest.Shared(b)
	o := zktest.Observe(b, addr+chroot)
	node := func(n int) string {
		return chroot + "/dubbo/orders/providers/" + url.QueryEscape(fmt.Sprintf("http://%s/orders?application=shop&interface=orders&side=provider"+
			"&timestamp=1767225600000&warmup=0&weight=100&seq=%010d", loopback(n+1), n))
	}
	o.Put("/dubbo/orders/providers", "")
	o.Put("/services/shop", "")
	var creates []any
	for n := range size {
		creates = append(creates, &zk.CreateRequest{Path: node(n), Acl: zk.WorldACL(zk.PermAll)})
		if kind == "mapped" { // Dubbo 3 registers both ways by default
			creates = append(creates, &zk.CreateRequest{Path: fmt.Sprint(chroot, "/services/shop/", loopback(n+1)), Acl: zk.WorldACL(zk.PermAll)})
		}
	}
	if kind == "mapped" {
		o.Put("/dubbo/mapping/orders", "shop")
	}
	for batch := range slices.Chunk(creates, 1000) {
		if _, err := o.Conn.Multi(batch...); err != nil {
			b.Fatal(err)
		}
	}
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	catalogs := make([]*catalog.Catalog, callers)
	for i := range catalogs {
		log := slog.New(slog.DiscardHandler)
		client := session.New(session.Options{Ensemble: session.Ensemble{Servers: []string{addr}, Chroot: chroot}, Timeout: time.Minute}, log)
		catalogs[i] = catalog.New()
		tracker := NewTracker(Options{Layout: registry.DefaultLayout, Watch: []string{"orders"}, Hold: time.Minute}, client, catalogs[i], log)
		running.Go(func() { client.Run(b.Context()) })
		running.Go(func() { tracker.Run(b.Context()) })
		zktest.Eventually(b, "it has the service", func() bool { return catalogs[i].Snapshot("orders") != nil })
	}
	runtime.GC()
	began, changes := cpuTime(), 0
	for b.Loop() {
		var changed []<-chan struct{}
		for _, c := range catalogs {
			changed = append(changed, c.Changed())
		}
		err := error(nil)
		if changes%2 == 0 {
			err = o.Conn.Delete(node(changes/2%size), -1)
		} else {
			_, err = o.Conn.Create(node(changes/2%size), nil, 0, zk.WorldACL(zk.PermAll))
		}
		if err != nil {
			b.Fatal(err)
		}
		for i, c := range catalogs {
			<-changed[i]
			if kind == "asked" {
				c.Snapshot("orders")
			}
		}
		changes++
	}
	b.ReportMetric(float64((cpuTime()-began).Microseconds())/float64(changes*callers), "cpu-µs/caller")
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
