package dnsserver

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

func TestAnswersFollowTheSplitAndTheZone(t *testing.T) {
	in := func(n int, zone string, tags ...string) *catalog.Endpoint {
		return at(fmt.Sprintf("10.0.0.%d:80", n), func(in *registry.Instance) { in.Zone, in.Tags = zone, tags })
	}
	services := catalog.New()
	services.SetZone("a")
	publish := func(name, split string, endpoints ...*catalog.Endpoint) {
		listing := catalog.Listing{Endpoints: endpoints}
		must(t, listing.Policy.Set("split", split))
		services.Publish(name, listing)
	}
	publish("orders", "canary:20", in(1, "a"), in(2, "b"), in(3, "b", "canary"))
	publish("lone", "canary:0", in(1, "a"), in(2, "b"), in(3, "a", "canary"))
	onPaths(t, udpPaths, func(t *testing.T, p path) {
		f := p.start(t, Options{}, services)
		for name, want := range map[string]string{"orders": "1 3", "all.orders": "1 2 3", "b.orders": "2 3", "lone": "1 2"} {
			if got := strings.Join(sorted(data(f.ask(name+".zk.local.", dns.TypeA).Answer)), " "); strings.ReplaceAll(got, "10.0.0.", "") != want {
				t.Errorf("%s has the addresses %s, want %s", name, got, want)
			}
		}
		for range 20 {
			if got := data(f.ask("lone.zk.local.", dns.TypeA).Answer); got[0] != "10.0.0.1" {
				t.Fatalf("the fallback is first in %s", got)
			}
		}
		want := []string{"1 16384 80 0a000003.addr.zk.local.", "1 65535 80 0a000001.addr.zk.local.", "2 0 80 0a000002.addr.zk.local."}
		if got := sorted(data(f.ask("orders.zk.local.", dns.TypeSRV).Answer)); !slices.Equal(got, want) {
			t.Errorf("the SRV records are %q", got)
		}
	})
}
