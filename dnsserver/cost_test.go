package dnsserver

import (
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// commonQueries returns, by name, functions that each scan and answer one query.
func commonQueries(t testing.TB) map[string]func() {
	services := sampleCatalog()
	services.Publish("seventy", catalog.Listing{Endpoints: manyInstances(70)})
	s := newServer(Options{ToProxy: []string{"ports"}, ProxyAddr: loopback4}, services)
	scanner, buf := new(scanner), make([]byte, maxDatagram)

	withCookie := question("OrDeRs.zk.local", dns.TypeA).SetEdns0(1232, false)
	withCookie.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_COOKIE{Code: dns.EDNS0COOKIE, Cookie: "0123456789abcdef"}}
	queries := map[string]func(){}
	for name, request := range map[string]*dns.Msg{
		"A":         question("orders.zk.local", dns.TypeA),
		"dig":       withCookie,
		"no AAAA":   question("orders.zk.local", dns.TypeAAAA),
		"seventy":   question("seventy.zk.local", dns.TypeA).SetEdns0(1232, false),
		"selectors": question("all.canary.orders.zk.local", dns.TypeA),
		"SRV":       question("_http._tcp.orders.zk.local", dns.TypeSRV),
		"target":    question("c6130001.addr.zk.local", dns.TypeA),
		"search":    question("www.example.com.zk.local", dns.TypeA),
		"proxied":   question("ports.zk.local", dns.TypeA),
	} {
		packet := pack(t, request)
		queries[name] = func() {
			if response, _ := s.handle(buf, scanner.scan(packet), local); response == nil {
				t.Fatal("no reply")
			}
		}
	}
	return queries
}

func TestCommonQueriesAllocateNothing(t *testing.T) {
	for name, ask := range commonQueries(t) {
		if allocations := testing.AllocsPerRun(200, ask); allocations > 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func BenchmarkQuery(b *testing.B) {
	for name, ask := range commonQueries(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				ask()
			}
		})
	}
}
