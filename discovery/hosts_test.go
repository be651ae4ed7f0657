package discovery

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// numberedResolver gives host-N the address of instance N plus shift, after a delay.
type numberedResolver struct{ lookups, shift atomic.Int64 }

func (r *numberedResolver) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	var n int
	_, err := fmt.Sscanf(host, "host-%d", &n)
	time.Sleep(10*time.Millisecond + time.Duration(n)*time.Microsecond)
	r.lookups.Add(1)
	return []netip.Addr{loopback(n + int(r.shift.Load())).Addr()}, err
}

func TestManyHostNamesGiveAWholeFirstAnswerAndFewSnapshots(t *testing.T) {
	const instances = 2000
	synctest.Test(t, func(t *testing.T) {
		resolver, services, log := &numberedResolver{}, catalog.New(), slog.New(slog.DiscardHandler)
		// The client never runs, so the listing below stays. Its timeout puts the
		// first probe of these stale peers after the end of the test.
		f := newServiceWatcher(NewTracker(Options{Resolver: resolver}, session.New(session.Options{Timeout: time.Hour}, log), services, log), "orders")
		f.known, f.staleSince = true, time.Now()
		var nodes []registry.Instance
		for n := range instances {
			nodes = append(nodes, registry.Instance{Host: fmt.Sprint("host-", n), Port: 80})
		}
		f.memory.Restore(nodes, nil, nil, time.Now())
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		changed := services.Changed()
		go f.run(ctx)
		<-changed
		first := services.Snapshot("orders")
		if len(first.Endpoints) != instances {
			t.Errorf("the first answer has %d instances", len(first.Endpoints))
		}

		resolver.shift.Store(instances)
		time.Sleep(hostRefresh + hostRetry)
		last := services.Snapshot("orders")
		if got, want := last.Endpoints[0].Addr, loopback(instances); got != want {
			t.Errorf("the lowest address is %s, want %s", got, want)
		}
		if snapshots, lookups := last.Index-first.Index, resolver.lookups.Load(); snapshots > 20 || lookups != 2*instances {
			t.Errorf("%d snapshots and %d lookups", snapshots, lookups)
		}
		stop()
		time.Sleep(time.Second) // for lookups under way
	})
}
