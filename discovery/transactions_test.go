package discovery

import (
	"fmt"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// recorder is a Store that misses no live snapshot, since it is told of each before the next.
type recorder struct {
	memoryStore
	catalog   *catalog.Catalog
	snapshots chan *catalog.Snapshot
}

func (r *recorder) SavePeers(name string, _ func() SavedService) {
	r.snapshots <- r.catalog.Snapshot(name)
}

// awaitChecking waits until a snapshot is done, and gives check each one until then.
func (x *tracked) awaitChecking(done, check func(*catalog.Snapshot) bool) {
	x.t.Helper()
	for {
		select {
		case snap := <-x.opts.Store.(*recorder).snapshots:
			if !check(snap) {
				x.t.Fatalf("a wrong answer between two right ones: %+v", snap.Listing)
			}
			if done(snap) {
				return
			}
		case <-time.After(30 * time.Second):
			x.t.Fatalf("it stays at %+v", x.catalog.Snapshot("orders").Listing)
		}
	}
}

func TestTransactionsGiveNoWrongAnswerInBetween(t *testing.T) {
	sidecarNode := func(n int, params string) string {
		return provider(fmt.Sprint("127.0.0.", n), params) + url.QueryEscape(fmt.Sprintf("&seq=%010d", n))
	}
	create := func(x *tracked, path string) any {
		return &zk.CreateRequest{Path: x.Chroot + path, Acl: zk.WorldACL(zk.PermAll)}
	}
	remove := func(x *tracked, path string) any { return &zk.DeleteRequest{Path: x.Chroot + path, Version: -1} }
	run := func(x *tracked, listed string, ops ...any) {
		x.opts.Store = &recorder{catalog: x.catalog, snapshots: make(chan *catalog.Snapshot, 100)}
		x.start()
		x.await("orders", listed)
		x.relay.SpaceEvents(30 * time.Millisecond)
		if _, err := x.Conn.Multi(ops...); err != nil {
			x.t.Fatal(err)
		}
	}
	lists := func(want ...string) func(*catalog.Snapshot) bool {
		return func(snap *catalog.Snapshot) bool { return slices.Contains(want, numbers(snap.Plain())) }
	}
	t.Run("a node passes to a new session", func(t *testing.T) {
		x, node := prepare(t), sidecarNode(1, "release=3.3.6")
		x.Put(node, "")
		run(x, "1", remove(x, node), create(x, node), create(x, sidecarNode(2, "weight=1")))
		x.awaitChecking(lists("1 2"), lists("1", "1 2"))
	})
	t.Run("a primary is replaced", func(t *testing.T) {
		x, old := prepare(t), sidecarNode(1, "zksidecar_exclusive=true")
		x.Put(old, "")
		run(x, "1", create(x, sidecarNode(2, "zksidecar_exclusive=true")), remove(x, old))
		x.awaitChecking(lists("2"), lists("1", "2"))
	})
	t.Run("a node changes its format", func(t *testing.T) {
		x := prepare(t)
		x.Put("/dubbo/orders/providers", "")
		x.Put("/services/orders/a", springNode("127.0.0.1", "UP"))
		run(x, "1", remove(x, "/services/orders/a"), create(x, sidecarNode(2, "weight=1")))
		if x.tracker.client.Status().Watches == session.ChildWatches {
			t.Skip("two listings are of two moments")
		}
		x.awaitChecking(lists("2"), lists("1", "2"))
	})
	for _, markFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("a drain, with the mark first: ", markFirst), func(t *testing.T) {
			x := prepare(t)
			ops := []any{remove(x, x.marked(1)[1]), create(x, markOf(1, registry.CauseDrain))}
			if markFirst {
				slices.Reverse(ops)
			}
			run(x, "1", ops...)
			x.awaitChecking(lists(""), func(snap *catalog.Snapshot) bool { return len(snap.LastResorts) == 0 })
		})
	}
}
