package dnsserver

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"pgregory.net/rapid"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

func TestLargeAnswers(t *testing.T) {
	services := catalogOf(services{"hundred": manyInstances(100), "huge": manyInstances(5000)})
	onPaths(t, allPaths, func(t *testing.T, p path) {
		f := p.start(t, Options{}, services)
		for _, c := range []struct {
			network, name string
			qtype, edns   uint16
			answers, glue int
			truncated     bool
		}{
			// glibc and musl send no EDNS, and musl fails on an empty truncated reply.
			{"udp", "hundred.zk.local", dns.TypeA, 0, 29, 0, false},
			{"udp", "all.hundred.zk.local", dns.TypeA, 0, 29, 0, true},
			{"udp", "hundred.zk.local", dns.TypeSRV, 0, 11, 1, true},
			{"udp", "hundred.zk.local", dns.TypeA, 100, 29, 0, false}, // less than 512 means 512
			{"udp", "hundred.zk.local", dns.TypeA, 1232, 74, 0, false},
			{"udp", "all.hundred.zk.local", dns.TypeA, 4096, 100, 0, false},
			{"udp", "_hundred._tcp.zk.local", dns.TypeSRV, 8192, 100, 100, false}, // as HAProxy asks
			{"udp", "hundred.zk.local", dns.TypeSRV, 4500, 100, 15, false},        // short of glue is not cut
			{"udp", "all.huge.zk.local", dns.TypeA, 65535, 4091, 0, true},
			{"tcp", "all.hundred.zk.local", dns.TypeA, 0, 100, 0, false},
			{"tcp", "hundred.zk.local", dns.TypeSRV, 512, 100, 100, false},
			{"tcp", "huge.zk.local", dns.TypeA, 0, 4094, 0, false},
			{"tcp", "all.huge.zk.local", dns.TypeA, 0, 4093, 0, true},
			{"tcp", "huge.zk.local", dns.TypeSRV, 0, 1559, 1, true},
		} {
			if c.network != p.network {
				continue
			}
			request := question(c.name, c.qtype)
			if c.edns > 0 {
				request.SetEdns0(c.edns, false)
			}
			m, _ := f.exchange(request)
			if glue := len(data(m.Extra)); len(m.Answer) != c.answers || glue != c.glue || m.Truncated != c.truncated {
				t.Errorf("%+v: got %d answers, %d glue, TC %t", c, len(m.Answer), glue, m.Truncated)
			}
		}
	})
}

func TestCutListReachesEveryPortOfOneAddress(t *testing.T) {
	instances := manyInstances(20)
	for i := range instances {
		instances[i].Addr = netip.AddrPortFrom(instances[0].Addr.Addr(), uint16(8000+i))
	}
	s, ports := newServer(Options{}, catalogOf(services{"orders": instances})), map[uint16]bool{}
	for range 100 {
		response, _ := s.handlePacket(nil, pack(t, question("orders.zk.local", dns.TypeSRV)), local)
		for _, record := range unpack(t, response).Answer {
			ports[record.(*dns.SRV).Port] = true
		}
	}
	if len(ports) != len(instances) {
		t.Errorf("only the ports %v were listed", ports)
	}
}

func TestPublicCallersGetSmallDatagrams(t *testing.T) {
	s := newServer(Options{}, catalogOf(services{"huge": manyInstances(5000)}))
	request := pack(t, question("all.huge.zk.local", dns.TypeA).SetEdns0(65535, false))
	if response, _ := s.handlePacket(nil, request, publicCaller); len(response) > 1232 || !unpack(t, response).Truncated {
		t.Errorf("the reply has %d bytes", len(response))
	}
}

// TestEveryAnswerIsValid compares replies of any size, read by the library, with the
// instances that they were made from.
func TestEveryAnswerIsValid(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(rt *rapid.T) {
		endpoints := rapid.Custom(drawInstances).Draw(rt, "instances")
		name := rapid.StringMatching(`[a-z]{1,60}(\.[a-z]{1,60}){0,2}`).Draw(rt, "name")
		qtype := rapid.SampledFrom([]uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV}).Draw(rt, "type")
		request, from, limit := question("all."+name+".zk.local", qtype), local, 512
		if rapid.Bool().Draw(rt, "edns") {
			limit = rapid.IntRange(512, maxDatagram).Draw(rt, "size")
			request.SetEdns0(uint16(limit), false)
		}
		from.tcp = rapid.Bool().Draw(rt, "tcp")
		if from.tcp {
			limit = dns.MaxMsgSize
		}

		packet, _ := newServer(Options{}, catalogOf(services{name: endpoints})).handlePacket(nil, pack(t, request), from)
		response := unpack(t, packet)
		want, got := recordsOf(endpoints, qtype), data(response.Answer)
		switch {
		case len(packet) > limit:
			rt.Fatalf("%d bytes, for a limit of %d", len(packet), limit)
		case response.Truncated != (len(got) < len(want)):
			rt.Fatalf("%d of %d records, and TC is %t", len(got), len(want), response.Truncated)
		case response.Truncated && limit-len(packet) >= 66:
			rt.Fatalf("cut at %d bytes of %d, where any record would still fit", len(packet), limit)
		}
		for _, record := range got {
			if !want[record] {
				rt.Fatalf("%s is no instance, or came twice", record)
			}
			delete(want, record)
		}
		checkGlue(rt, response, got)
	})
}

func drawInstances(rt *rapid.T) []*catalog.Endpoint {
	count := rapid.OneOf(rapid.IntRange(0, 40), rapid.IntRange(400, 700)).Draw(rt, "count")
	ports, ipv6Every := rapid.IntRange(1, 3).Draw(rt, "ports"), rapid.IntRange(1, 9).Draw(rt, "ipv6")
	var endpoints []*catalog.Endpoint
	for i, e := range manyInstances(count) {
		host := e.Addr.Addr().String()
		if i%ipv6Every == 1 {
			host = fmt.Sprintf("[2001:db8::%x]", i)
		}
		for port := range ports {
			endpoints = append(endpoints, at(fmt.Sprintf("%s:%d", host, 80+port)))
		}
	}
	return endpoints
}

func targetOf(addr netip.Addr) string { return fmt.Sprintf("%x.addr.zk.local.", addr.AsSlice()) }

func recordsOf(endpoints []*catalog.Endpoint, qtype uint16) map[string]bool {
	records := map[string]bool{}
	for _, e := range endpoints {
		addr := e.Addr.Addr()
		if qtype == dns.TypeSRV {
			records[fmt.Sprintf("1 25600 %d %s", e.Port, targetOf(addr))] = true
		} else if addr.Is4() == (qtype == dns.TypeA) {
			records[addr.String()] = true
		}
	}
	return records
}

func checkGlue(rt *rapid.T, response *dns.Msg, answers []string) {
	wanted := map[string]bool{}
	for _, srv := range answers {
		wanted[srv[1+strings.LastIndex(srv, " "):]] = true
	}
	for i, addr := range data(response.Extra) {
		owner := response.Extra[i].Header().Name
		if owner != targetOf(netip.MustParseAddr(addr)) || !wanted[owner] {
			rt.Fatalf("stray glue: %v", response.Extra[i])
		}
		delete(wanted, owner)
	}
}
