package catalog

import (
	"fmt"
	"testing"

	"github.com/zksidecar/zksidecar/registry"
)

func TestLanes(t *testing.T) {
	type in = registry.Instance
	c := New()
	c.Publish("orders", Listing{Endpoints: []*Endpoint{
		endpoint(1, in{Version: "1"}), endpoint(2, in{Tags: []string{"canary"}}),
		endpoint(3, in{DubboTag: "blue", Version: "2"}), endpoint(4, in{DubboTag: "gray"}), endpoint(5, in{DubboTag: "gray", Tags: []string{"canary"}}),
	}})
	// To a Java consumer, each group is a service of its own.
	c.Publish("stock", Listing{Endpoints: []*Endpoint{
		endpoint(1, in{Protocol: "dubbo", Group: "eu"}), endpoint(2, in{Protocol: "dubbo", Group: "eu", DubboTag: "blue"}), endpoint(3, in{Protocol: "dubbo", Group: "us"}),
	}})
	for _, x := range []struct{ own, lane, name, want string }{
		{"", "", "orders", "1 2"}, {"", "blue", "orders", "3"}, {"", "Blue", "orders", "1 2"}, {"", "red", "orders", "1 2"},
		{"", "canary", "orders", "1 2"}, {"", "blue|eu", "orders", "1 2"},
		{"", "gray", "canary.orders", "5"}, {"", "blue", "canary.orders", "2"}, {"", "", "v2.orders", ""}, {"", "blue", "v2.orders", "3"},
		{"", "", "gray.orders", "4 5"}, {"", "blue", "gray.orders", "4 5"}, {"", "gray", "leader.orders", "4"}, {"", "gray", "all.orders", "4 5"},
		{"blue", "", "orders", "3"}, {"blue", "gray", "orders", "4 5"}, {"blue", "red", "orders", "1 2"}, {"red", "", "orders", "1 2"},
		{"", "blue", "stock", "2 3"}, {"", "blue", "us.stock", "3"},
	} {
		c.SetLane(x.own)
		named, err := c.Peek(x.name)
		if err != nil {
			t.Fatal(err)
		}
		req := Request{Lane: x.lane}
		got := named.For(req)
		if numbers(got) != x.want || got.All != named.All || got.DNSName != named.DNSName {
			t.Errorf("%+v: got %q", x, numbers(got))
		}
		if named.For(Request{Lane: "gray"}).For(req) != got || got.For(Request{}) != named {
			t.Errorf("%+v: the result depends on an earlier request", x)
		}
		if allocs := testing.AllocsPerRun(10, func() { named.For(req) }); allocs > 0 {
			t.Errorf("%+v: %v allocations", x, allocs)
		}
	}
}

func TestMadeUpLanesAreNotRemembered(t *testing.T) {
	c := New()
	c.Publish("orders", Listing{Endpoints: []*Endpoint{endpoint(1, registry.Instance{}), endpoint(2, registry.Instance{DubboTag: "blue"})}})
	c.Publish("plain", Listing{Endpoints: []*Endpoint{endpoint(1, registry.Instance{})}})
	snap := c.Snapshot("orders")
	for i := range 2 * maxRouted {
		for _, lane := range []string{fmt.Sprint("lane", i), fmt.Sprint("blue|", i)} {
			if snap.Plain().For(Request{Lane: lane}) != snap.Plain() {
				t.Fatalf("%s has a selection of its own", lane)
			}
		}
	}
	if n := len(snap.router.routed); n > 1 || c.Snapshot("plain").router != nil {
		t.Errorf("%d selections are kept, or a service without lanes has a router", n)
	}
}
