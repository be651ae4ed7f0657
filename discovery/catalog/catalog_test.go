package catalog

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zksidecar/zksidecar/registry"
)

// endpoint makes instance n, at 127.0.0.n:80.
func endpoint(n int, in registry.Instance) *Endpoint {
	addr := netip.AddrFrom4([4]byte{127, 0, byte(n >> 8), byte(n)})
	in.Host, in.Port = addr.String(), 80
	return &Endpoint{Instance: in, Addr: netip.AddrPortFrom(addr, 80)}
}

// numbers lists the last byte of each address, as in "1 2".
func numbers(s *Selection) string {
	var all []string
	for _, e := range s.Endpoints {
		all = append(all, fmt.Sprint(e.Addr.Addr().As4()[3]))
	}
	return strings.Join(all, " ")
}

func TestNames(t *testing.T) {
	c := New()
	type in = registry.Instance
	c.Publish("orders", Listing{Endpoints: []*Endpoint{
		endpoint(1, in{Protocol: "http", Sequenced: true, Sequence: 3, Tags: []string{"old"}}),
		endpoint(1, in{Protocol: "http", Sequenced: true, Sequence: 9, Tags: []string{"Canary"}}),
		endpoint(2, in{Protocol: "http", Sequenced: true, Sequence: 5, Group: "eu"}),
		endpoint(3, in{Protocol: "dubbo", Group: "eu", Version: "1.0.0"}),
		endpoint(4, in{Protocol: "dubbo", Group: "us", DubboTag: "gray"}),
	}})
	c.Publish("eu.orders", Listing{Endpoints: []*Endpoint{endpoint(5, in{})}})
	c.Publish("com.acme.Orders$Iface", Listing{Endpoints: []*Endpoint{
		endpoint(6, in{Started: time.Unix(2, 0)}), endpoint(7, in{Started: time.Unix(1, 0)}),
	}})
	c.Publish("stock_api", Listing{Endpoints: []*Endpoint{endpoint(9, in{Protocol: "http"})}})
	c.Publish("pay_api", Listing{Endpoints: []*Endpoint{endpoint(10, in{})}})
	c.Publish("Pay-API", Listing{Endpoints: []*Endpoint{endpoint(11, in{})}})
	c.Publish("idle", Listing{})
	c.Publish("Idle", Listing{Endpoints: []*Endpoint{endpoint(8, in{})}})

	for name, want := range map[string]string{
		"orders": "1 2 3", "ORDERS": "1 2 3", "all.orders": "1 2 3", "http.orders": "1 2", "canary.orders": "1", "old.orders": "1",
		"leader.orders": "2", "leader.dubbo.orders": "3", "eu.dubbo.orders": "3", "v1-0-0.orders": "3",
		"gray.orders": "4", "gray.us.orders": "4", "us.orders": "", "eu.orders": "5",
		"com.acme.orders-iface": "6 7", "leader.com.acme.orders-iface": "7", "com.acme.Orders$Iface": "6 7",
		"stock_api": "9", "stock-api": "9", "http.stock-api": "9", "pay_api": "10", "pay-api": "11",
		"idle": "", "leader.idle": "", "Idle": "8",
	} {
		if got, err := c.Peek(name); err != nil || numbers(got) != want {
			t.Errorf("%s: got %v, %v; want %q", name, got, err, want)
		}
	}
	for name, want := range map[string]error{
		"": ErrUnknown, "billing": ErrUnknown, "orders.": ErrUnknown, ".orders": ErrUnknown, "acme": ErrUnknown,
		"orders-iface": ErrParent, "acme.orders-iface": ErrParent,
		"blue.orders": ErrNoMatch, "canary.dubbo.orders": ErrNoMatch, "canary..orders": ErrNoMatch, "canary.idle": ErrNoMatch,
	} {
		if _, err := c.Peek(name); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", name, err, want)
		}
	}
	if got := c.Collisions(); len(got) != 1 || !slices.Equal(got[0].Names, []string{"idle", "Idle"}) {
		t.Errorf("collisions: %v", got)
	}
	if allocs := testing.AllocsPerRun(100, func() { _, _ = c.Peek("orders") }); allocs > 0 {
		t.Errorf("a plain name costs %v allocations", allocs)
	}
}

func TestDrawFollowsTheWeights(t *testing.T) {
	for _, weights := range [][]int{{100, 100, 200}, {0, 1, 0}, {0, 0}, {registry.MaxWeight, registry.MaxWeight, 0}} {
		var endpoints []*Endpoint
		total := 0
		for i, weight := range weights {
			endpoints, total = append(endpoints, endpoint(i+1, registry.Instance{Weight: weight})), total+weight
		}
		const draws = 40000
		s, counts := newSelection(&Snapshot{}, false, endpoints), make([]int, len(weights))
		for range draws {
			counts[s.Draw()]++
		}
		for i, weight := range weights {
			want := 1 / float64(len(weights))
			if total > 0 {
				want = float64(weight) / float64(total)
			}
			if got := float64(counts[i]) / draws; math.Abs(got-want) > 0.02 || (got == 0) != (want == 0) || s.Drawable(i) != (want > 0) {
				t.Errorf("weights %v: counts %v", weights, counts)
			}
		}
	}
}

func TestOnlyTheFirstLookupWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New()
		check := func(name string, want error, wait time.Duration) {
			t.Helper()
			began := time.Now()
			if _, err := c.Lookup(t.Context(), name); !errors.Is(err, want) || time.Since(began) != wait {
				t.Errorf("%s: %v after %v, want %v after %v", name, err, time.Since(began), want, wait)
			}
		}
		check("orders", ErrUnavailable, FirstLookupWait)
		c.SetNames([]string{"orders", "billing", "unused"})
		check("nothing", ErrUnknown, 0)
		time.AfterFunc(time.Second, func() { c.Publish("orders", Listing{}) })
		check("orders", nil, time.Second)
		c.SetDisconnected(true)
		check("billing", ErrUnavailable, 0)
		c.SetNames(nil)
		check("orders", nil, 0)
		check("unused", ErrUnknown, 0)
	})
}

func FuzzPeek(f *testing.F) {
	c := New()
	c.Publish("a.B", Listing{Endpoints: []*Endpoint{endpoint(1, registry.Instance{Tags: []string{"x"}}), endpoint(2, registry.Instance{DubboTag: "y"})}})
	for _, seed := range []string{"all.x.a.b", "y.a.B", "..b", "é.a.b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		chosen, err := c.Peek(name)
		labels := strings.Split(Fold(name), ".")
		if err == nil && (!strings.HasSuffix("."+Fold(name), ".a.b") || (strings.Contains(numbers(chosen), "2") && !slices.Contains(labels, "y"))) {
			t.Errorf("%q gives %s", name, numbers(chosen))
		}
	})
}

func TestPlainNameCutsTheLongestDomainOnce(t *testing.T) {
	domains := []string{"zk.local", "eu.zk.local", "zk.internal"}
	for name, want := range map[string]string{
		"orders": "orders", "Orders.ZK.local.": "Orders", "orders.eu.zk.local": "orders",
		"orders.zk.internal.zk.local": "orders.zk.internal", "orders.myzk.local": "orders.myzk.local", "zk.local": "zk.local",
	} {
		if got := PlainName(name, domains); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestOnlyAnEmptyLiveListingIsReleased(t *testing.T) {
	c := New()
	c.Publish("empty", Listing{})
	c.Publish("listed", Listing{})
	c.Publish("stale", Listing{StaleSince: time.Now()})
	c.Publish("held", Listing{Endpoints: []*Endpoint{{Held: true}}})
	c.SetNames([]string{"listed"})
	if names, more := c.Releasable(nil, time.Now().Add(-time.Minute)); names != nil || !more {
		t.Errorf("%q would go before their time", names)
	}
	names, _ := c.Releasable(nil, time.Now())
	c.SetNames([]string{"empty"})
	if back := c.Release(names); !slices.Equal(names, []string{"empty"}) || !slices.Equal(back, names) || c.Snapshot("empty") == nil {
		t.Errorf("%q were to go, and %q came back", names, back)
	}
}
