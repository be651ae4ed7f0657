//go:build interop

package interop

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// watchingCaller compares with ZooKeeper only after minutes, so each change needs its event.
func watchingCaller(t *testing.T, connect string) *rig.Sidecar {
	t.Helper()
	return rig.StartSidecar(t, connect, "--session-timeout=60s", "--watch=orders")
}

func providerAt(addr string) string {
	return "/dubbo/orders/providers/" + url.QueryEscape("http://"+addr+"/orders?release=3.3.6")
}

func awaitWatches(t *testing.T, caller *rig.Sidecar, want session.WatchMode) {
	t.Helper()
	zktest.Eventually(t, fmt.Sprintf("it uses %s watches", want), func() bool {
		got := caller.Status().Session
		return got.State == session.Connected && got.Watches == want
	})
}

// Dubbo with credentials makes such nodes, and these servers send no event for them.
func TestProviderThatMayNotBeReadIsFollowed(t *testing.T) {
	t.Parallel()
	connect := zktest.Start(t, zooKeeper39(t)).ConnectString()
	nodes := zktest.Observe(t, connect)
	nodes.Put(providerAt("127.0.0.11:80"), "")
	caller := watchingCaller(t, connect)
	caller.AwaitInstances("orders", "127.0.0.11:80")
	awaitWatches(t, caller, session.PersistentWatches)

	_, err := nodes.Conn.Create(providerAt("127.0.0.12:80"), nil, 0, zk.DigestACL(zk.PermAll, "other", "team"))
	must(t, err)
	caller.AwaitInstances("orders", "127.0.0.11:80", "127.0.0.12:80")
	nodes.Remove(providerAt("127.0.0.11:80"))
	caller.AwaitInstances("orders", "127.0.0.12:80")
	must(t, nodes.Conn.Delete(providerAt("127.0.0.12:80"), -1))
	caller.AwaitInstances("orders")
}

func TestOptimizedWatchManagerGetsChildWatches(t *testing.T) {
	t.Parallel()
	server, err := zktest.Variant("optimized")
	must(t, err)
	connect := zktest.Start(t, server).ConnectString()
	nodes := zktest.Observe(t, connect)
	nodes.Put(providerAt("127.0.0.11:80"), "")
	caller := watchingCaller(t, connect)
	caller.AwaitInstances("orders", "127.0.0.11:80")
	nodes.Put(providerAt("127.0.0.12:80"), "")
	caller.AwaitInstances("orders", "127.0.0.11:80", "127.0.0.12:80")
	if got := caller.Status().Session; got.Watches != session.ChildWatches || got.Connections != 1 {
		t.Errorf("the session is %+v", got)
	}
}

func TestEnsembleIsUpgradedOneServerAtATime(t *testing.T) {
	t.Parallel()
	ensemble := zktest.Start(t, zktest.Options{Servers: 3, ClassPath: classPath(t, "zookeeper34"), Config: []string{"syncLimit=25", "snapshot.trust.empty=true"}})
	service := rig.StartService(t, "127.0.0.11") // a caller drops a stale instance whose port is closed
	change := func(callers []*rig.Sidecar) {
		nodes := zktest.Observe(t, ensemble.ConnectString())
		defer nodes.Conn.Close()
		for _, want := range [][]string{{service.Addr}, nil} {
			if want == nil {
				nodes.Remove(providerAt(service.Addr))
			} else {
				nodes.Put(providerAt(service.Addr), "")
			}
			for _, caller := range callers {
				caller.AwaitInstances("orders", want...)
			}
		}
	}
	// One caller for each server, and one that may use any.
	var callers []*rig.Sidecar
	for _, server := range ensemble.Servers {
		callers = append(callers, watchingCaller(t, server.Addr))
	}
	callers = append(callers, watchingCaller(t, ensemble.ConnectString()))
	change(callers)
	for upgraded, server := range ensemble.Servers {
		must(t, server.Upgrade(zooKeeper39(t).ClassPath))
		must(t, ensemble.Start())
		change(callers)
		for i := range ensemble.Servers {
			want := session.ChildWatches
			if i <= upgraded {
				want = session.PersistentWatches
			}
			awaitWatches(t, callers[i], want)
		}
	}
	awaitWatches(t, callers[3], session.PersistentWatches)
}

// With that node, 3.4 looks like 3.5, which closes the connection when it is asked for a persistent watch.
func TestServerThatClosesTheConnectionIsAskedOnce(t *testing.T) {
	t.Parallel()
	connect := zktest.Start(t, zktest.Options{ClassPath: classPath(t, "zookeeper34")}).ConnectString()
	nodes := zktest.Observe(t, connect)
	nodes.Put("/zookeeper/config", "")
	nodes.Put(providerAt("127.0.0.11:80"), "")
	relay := zktest.NewRelay(t, connect)
	caller := watchingCaller(t, relay.Addr)
	caller.AwaitInstances("orders", "127.0.0.11:80")
	nodes.Remove(providerAt("127.0.0.11:80"))
	caller.AwaitInstances("orders")
	// If the refusal is lost with the connection, it takes a second try.
	if got, asked := caller.Status().Session, relay.Traffic().Requests[zktest.OpAddWatch]; got.Watches != session.ChildWatches || got.Sessions != 1 || asked < 1 || asked > 2 {
		t.Errorf("after %d requests, the session is %+v", asked, got)
	}
}
