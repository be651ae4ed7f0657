package dnsserver

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// countAt counts the addresses at one position of many answers.
func (f fixture) countAt(name string, position, queries int) map[string]int {
	f.t.Helper()
	conn, counts := f.dial(), map[string]int{}
	for range queries {
		must(f.t, conn.SetDeadline(time.Now().Add(timeout)))
		must(f.t, conn.WriteMsg(question(name, dns.TypeA)))
		response, _ := receive(f.t, conn)
		counts[data(response.Answer)[position]]++
	}
	return counts
}

// wantShares allows six standard deviations, which chance exceeds about twice in
// a billion tries.
func wantShares(t *testing.T, counts map[string]int, want map[string]float64) {
	t.Helper()
	total := 0.0
	for _, n := range counts {
		total += float64(n)
	}
	for addr, share := range want {
		if math.Abs(float64(counts[addr])-share*total) > 6*math.Sqrt(total*share*(1-share)) {
			t.Errorf("%s got %d of %.0f, want a share of %.2f", addr, counts[addr], total, share)
		}
	}
}

func TestFirstAddressIsDrawnByWeight(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		f := p.start(t, Options{}, catalogOf(services{
			"orders": {at("198.19.0.1:80"), at("198.19.0.2:80"), at("198.19.0.3:80", weight(200))},
			"ports":  {at("198.19.0.1:80"), at("198.19.0.2:80"), at("198.19.0.2:81"), at("198.19.0.2:82")},
			"equal":  manyInstances(3),
		}))
		wantShares(t, f.countAt("orders.zk.local", 0, 1000),
			map[string]float64{"198.19.0.1": 0.25, "198.19.0.2": 0.25, "198.19.0.3": 0.5})
		wantShares(t, f.countAt("ports.zk.local", 0, 500), map[string]float64{"198.19.0.1": 0.25, "198.19.0.2": 0.75})
		thirds := map[string]float64{"198.19.0.1": 1. / 3, "198.19.0.2": 1. / 3, "198.19.0.3": 1. / 3}
		wantShares(t, f.countAt("equal.zk.local", 1, 500), thirds)
		wantShares(t, f.countAt("all.equal.zk.local", 0, 500), thirds)
	})
}

func TestAnswersFollowTheCatalog(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		services := catalogOf(nil)
		f := p.start(t, Options{}, services)
		for n := range 5 {
			services.Publish("orders", catalog.Listing{Endpoints: manyInstances(n)})
			for _, qtype := range []uint16{dns.TypeA, dns.TypeSRV} {
				if got := f.ask("orders.zk.local", qtype).Answer; len(got) != n {
					t.Errorf("with %d instances: %v", n, got)
				}
			}
		}
	})
}

func networks(prefixes ...string) hostNetworks {
	var host hostNetworks
	for _, prefix := range prefixes {
		host = append(host, netip.MustParsePrefix(prefix))
	}
	return host
}

func TestRank(t *testing.T) {
	host := networks("10.0.0.5/24", "10.0.9.9/8", "2001:db8::5/64", "fe80::1/64")
	for addr, want := range map[string]int{
		"10.0.0.5": 32, "10.0.0.4": 31, "10.0.0.20": 27, "10.0.0.130": 24,
		"10.0.9.8": 31, "10.1.0.5": 15, "11.0.0.5": 0,
		"2001:db8::5": 128, "2001:db8::4": 127, "2001:db8:0:1::5": 63,
	} {
		if got := host.rank(netip.MustParseAddr(addr)); got != want {
			t.Errorf("rank(%s) = %d, want %d", addr, got, want)
		}
	}
	if got := networks("10.0.0.5/24").rank(netip.MustParseAddr("10.0.0.4")); got != 0 {
		t.Errorf("without IPv6 glibc does not sort, but the rank is %d", got)
	}
}

func TestNoFallbackOutranksTheDrawnAddress(t *testing.T) {
	s := newServer(Options{}, catalogOf(services{"orders": {
		at("10.0.0.4:80"), at("10.0.0.20:80"), at("10.0.0.21:80"), at("10.0.0.130:80"), at("10.9.0.1:80"),
	}}))
	fallbacks := func(name string) map[string]string {
		seen := map[string]string{}
		for range 1000 {
			packet, _ := s.handlePacket(nil, pack(t, question(name, dns.TypeA)), local)
			addrs := data(unpack(t, packet).Answer)
			seen[addrs[0]] = fmt.Sprint(sorted(addrs[1:]))
		}
		return seen
	}
	unranked := fallbacks("orders.zk.local")

	s.addresses.rankFor(networks("10.0.0.5/24", "fe80::1/64")) // the same snapshot must be packed anew
	want := map[string]string{
		"10.0.0.4":   "[10.0.0.130 10.0.0.20 10.0.0.21 10.9.0.1]",
		"10.0.0.20":  "[10.0.0.130 10.0.0.21 10.9.0.1]",
		"10.0.0.21":  "[10.0.0.130 10.0.0.20 10.9.0.1]",
		"10.0.0.130": "[10.9.0.1]",
		"10.9.0.1":   "[]",
	}
	if diff := cmp.Diff(want, fallbacks("orders.zk.local")); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(unranked, fallbacks("all.orders.zk.local")); diff != "" {
		t.Errorf("all must leave nothing out: %s", diff)
	}
}

func TestSRVWeights(t *testing.T) {
	for _, c := range []struct {
		weights []int
		want    []uint16
	}{
		{[]int{0, 1, 100, 255}, []uint16{0, 256, 25600, 65280}},
		{[]int{128, 256}, []uint16{32768, 65535}},
		{[]int{100, 200, 1000}, []uint16{6554, 13107, 65535}},
		{[]int{0, 1, math.MaxInt32}, []uint16{0, 1, 65535}},
		{[]int{0, 0}, []uint16{0, 0}},
	} {
		for i, w := range c.weights {
			if got := srvWeight(w, slices.Max(c.weights)); got != c.want[i] {
				t.Errorf("%d among %v gives %d, want %d", w, c.weights, got, c.want[i])
			}
		}
	}
}
