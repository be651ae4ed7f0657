package discovery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

// tracked is a Tracker on a real ZooKeeper, with a second client to change it.
type tracked struct {
	*zktest.Observer
	t         *testing.T
	relay     *zktest.Relay
	catalog   *catalog.Catalog
	tracker   *Tracker
	opts      Options
	server    zktest.Server
	inherited Knowledge
}

func prepare(t *testing.T) *tracked {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	return &tracked{
		Observer: zktest.Observe(t, addr+chroot), t: t, relay: zktest.NewRelay(t, addr), catalog: catalog.New(), server: zktest.Server{Addr: addr},
		opts: Options{Layout: registry.Layout{Dubbo: "/dubbo", Curator: "/services"}, Hold: time.Minute, Resolver: fakeResolver{}},
	}
}

func (x *tracked) start(watch ...string) {
	log := slog.New(slog.NewTextHandler(x.t.Output(), nil))
	client := session.New(session.Options{Ensemble: session.Ensemble{Servers: []string{x.relay.Addr}, Chroot: x.Chroot}, Timeout: 30 * time.Second}, log)
	x.opts.Watch = watch
	tracker := NewTracker(x.opts, client, x.catalog, log)
	tracker.Inherit(x.inherited)
	x.tracker = tracker
	var running sync.WaitGroup
	running.Go(func() { client.Run(x.t.Context()) })
	running.Go(func() { tracker.Run(x.t.Context()) })
	x.t.Cleanup(running.Wait)
}

// await waits until a name stands for the given instances.
func (x *tracked) await(name, want string) (chosen *catalog.Selection) {
	x.t.Helper()
	zktest.Eventually(x.t, fmt.Sprintf("%s is %q", name, want), func() bool {
		chosen, _ = x.catalog.Peek(name)
		return chosen != nil && numbers(chosen) == want
	})
	return chosen
}

// fakeResolver knows web-9 and only-v6, and lets "slow" hang.
type fakeResolver struct{}

func (fakeResolver) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	switch host {
	case "web-9":
		return []netip.Addr{netip.IPv6Loopback(), netip.MustParseAddr("::ffff:127.0.0.9")}, nil
	case "only-v6":
		if network != "ip4" {
			return []netip.Addr{netip.IPv6Loopback()}, nil
		}
	case "slow":
		<-ctx.Done()
	}
	return nil, &net.DNSError{IsNotFound: true}
}

func provider(host, params string) string {
	return "/dubbo/orders/providers/" + url.QueryEscape("http://"+host+":80/orders?interface=orders&"+params)
}

func springNode(host, status string) string {
	return fmt.Sprintf(`{"name":"orders","id":"x","address":%q,"port":80,"payload":{"@class":"org.springframework.cloud.zookeeper.discovery.ZookeeperInstance","metadata":{"instance_status":%q}}}`, host, status)
}

func TestBothRootsMakeOneService(t *testing.T) {
	x := prepare(t)
	x.start()
	x.Put(provider("127.0.0.1", "weight=1"), "")
	x.await("orders", "1")
	x.Put("/services/orders/a", springNode("127.0.0.2", "UP"))
	x.await("orders", "1 2")
	x.Put("/services/orders/a", springNode("127.0.0.2", "OUT_OF_SERVICE"))
	x.await("orders", "1")
	x.Put("/services/orders/a", springNode("127.0.0.2", "UP"))
	x.Put("/dubbo/orders/configurators/"+url.QueryEscape("override://127.0.0.1:80/orders?category=configurators&disabled=true"), "")
	x.await("orders", "2")
	x.Remove("/services")
	x.Remove("/dubbo")
	x.await("orders", "")
	x.Put(provider("127.0.0.3", "weight=1"), "")
	x.await("orders", "3")
}

func TestUnusableNodesAreCountedAndHideNothing(t *testing.T) {
	x := prepare(t)
	for _, host := range []string{"127.0.0.1", "web-9", "slow", "unknown"} {
		x.Put(provider(host, "weight=1"), "")
	}
	x.Put("/dubbo/orders/providers/node-0000000044", "")
	x.Put("/services/orders/empty", "")
	if _, err := x.Conn.Create(x.Chroot+"/services/orders/secret", nil, 0, zk.DigestACL(zk.PermAll, "other", "team")); err != nil {
		t.Fatal(err)
	}
	x.start()
	if got := x.await("orders", "1 9").Snapshot; got.Unreadable != 3 || got.Unresolved != 2 || got.Stale() {
		t.Errorf("%+v", got.Listing)
	}
}

func TestHostWithOnlyIPv6Resolves(t *testing.T) {
	if addrs, err := newHosts(fakeResolver{}).lookUp(t.Context(), "only-v6"); len(addrs) != 1 {
		t.Errorf("got %v, %v", addrs, err)
	}
}

func TestServiceIsFollowedFromItsFirstUse(t *testing.T) {
	x := prepare(t)
	for _, dir := range []string{"orders", "billing", "config", "metadata"} {
		x.Put("/dubbo/"+dir, "")
	}
	x.start("later")
	x.await("orders", "")
	x.Put("/dubbo/later", "")
	zktest.Eventually(t, "the watched name is followed", func() bool { return len(x.catalog.Snapshots()) == 2 })
	if names, _ := x.catalog.Names(); !slices.Equal(names, []string{"billing", "later", "orders"}) || x.catalog.Snapshots()[0].Name != "later" {
		t.Errorf("names: %v", names)
	}
}

func TestForbiddenRegistryIsUnavailableAndNotEmpty(t *testing.T) {
	x := prepare(t)
	if _, err := x.Conn.Create(x.Chroot+"/dubbo", nil, 0, zk.DigestACL(zk.PermAll, "other", "team")); err != nil {
		t.Fatal(err)
	}
	x.start()
	zktest.Eventually(t, "the refusal is known", func() bool { return strings.Contains(x.tracker.Problem(), "/dubbo") })
	if _, err := x.catalog.Lookup(t.Context(), "orders"); !errors.Is(err, catalog.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestForbiddenServiceIsUnavailableAndNotEmpty(t *testing.T) {
	x := prepare(t)
	x.Put(provider("127.0.0.1", "weight=1"), "")
	permit := func(perms int32) {
		if _, err := x.Conn.SetACL(x.Chroot+"/dubbo/orders/providers", zk.WorldACL(perms), -1); err != nil {
			t.Fatal(err)
		}
	}
	permit(zk.PermAdmin)
	x.start("orders")
	zktest.Eventually(t, "it has been tried", func() bool { return len(x.catalog.Snapshots()) == 1 })
	if _, err := x.catalog.Peek("orders"); !errors.Is(err, catalog.ErrUnavailable) || !strings.Contains(err.Error(), "--zk-auth-file") {
		t.Errorf("got %v", err)
	}
	permit(zk.PermAll)
	x.await("orders", "1")
}

func TestWeightRisesDuringWarmup(t *testing.T) {
	x := prepare(t)
	x.start()
	x.Put("/dubbo/orders/providers", "")
	x.await("orders", "")
	x.Put(provider("127.0.0.1", fmt.Sprintf("weight=1000&warmup=3000&timestamp=%d", time.Now().UnixMilli())), "")
	var weights []int
	zktest.Eventually(t, "the weight is full", func() bool {
		weights = slices.Compact(append(weights, x.await("orders", "1").Endpoints[0].Weight))
		return weights[len(weights)-1] == 1000
	})
	if len(weights) < 3 || !slices.IsSorted(weights) {
		t.Errorf("weights: %v", weights)
	}
}

func TestBurstIsCoalesced(t *testing.T) {
	x := prepare(t)
	x.Put("/dubbo/orders/providers", "")
	x.start()
	x.await("orders", "")
	const burst = 1000
	var writers sync.WaitGroup
	for i := range burst {
		writers.Go(func() {
			if _, err := x.Conn.Create(x.Chroot+provider(loopback(i+1).Addr().String(), "weight=1"), nil, 0, zk.WorldACL(zk.PermAll)); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	zktest.Eventually(t, "all are known", func() bool { return len(x.catalog.Snapshots()[0].Endpoints) == burst })
	if listings := x.relay.Traffic().Requests[zktest.OpChildren]; listings > burst/5 {
		t.Errorf("%d listings for %d changes", listings, burst)
	}
}

// numbers lists the last byte of each address, as in "1 2".
func numbers(s *catalog.Selection) string {
	var all []string
	for _, e := range s.Endpoints {
		all = append(all, fmt.Sprint(e.Addr.Addr().As4()[3]))
	}
	return strings.Join(all, " ")
}

// loopback is the address of instance n.
func loopback(n int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, byte(n >> 8), byte(n)}), 80)
}
