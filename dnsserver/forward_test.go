package dnsserver

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// forwarding starts a server whose ZooKeeper has never answered.
func (p path) forwarding(t *testing.T, upstreams ...netip.AddrPort) fixture {
	t.Helper()
	return p.start(t, Options{Forward: upstreams}, catalog.New())
}

var example = []exchangeCase{{"example.com", "A", "192.0.2.7"}}

func TestForwardsUnchanged(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		request := question("wWw.Example.COM", dns.TypeA).SetEdns0(1400, true)
		request.CheckingDisabled = true
		request.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_COOKIE{Code: dns.EDNS0COOKIE, Cookie: "0123456789abcdef"}}
		sent, answer := pack(t, request), responseWith(request, "192.0.2.7")
		answer.Compress = false // so that packing it again would show
		want := pack(t, answer)

		upstream := startUpstream(t, func(w dns.ResponseWriter, seen *dns.Msg) {
			if packet, _ := seen.Pack(); !bytes.Equal(packet, sent) || w.LocalAddr().Network() != p.network {
				t.Errorf("over %s, the upstream got %v", w.LocalAddr().Network(), seen)
			}
			_, _ = w.Write(want)
		})
		conn := p.forwarding(t, upstream.addr).dial()
		must(t, conn.WriteMsg(request))
		if got, err := conn.ReadMsgHeader(nil); !bytes.Equal(got, want) {
			t.Errorf("got %x (%v), want %x", got, err, want)
		}
	})
}

func TestOwnNamesAreNeverForwarded(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		upstream := startUpstream(t, answerWith("192.0.2.7"))
		response := p.start(t, Options{Forward: upstream.only()}, sampleCatalog()).ask("nothing.zk.local", dns.TypeA)
		if summarize(response) != "NXDOMAIN" || !response.RecursionAvailable || upstream.queries.Load() > 0 {
			t.Error(response)
		}
	})
}

func TestForwardsOnlyForNearbyCallers(t *testing.T) {
	s := newServer(Options{Forward: startUpstream(t, silence).only()}, sampleCatalog())
	for host, want := range map[string]bool{
		"127.0.0.9": true, "::1": true, "10.1.2.3": true, "172.17.0.2": true, "192.168.1.1": true,
		"100.64.0.1": true, "fd00::1": true, "fe80::1%eth0": true, publicCaller.asked.String(): true,
		"203.0.113.9": false, "2001:db8::1": false, "100.128.0.1": false,
	} {
		from := caller{addr: netip.AddrPortFrom(netip.MustParseAddr(host), 5300), asked: publicCaller.asked}
		response, postponed := s.handlePacket(nil, pack(t, question("example.com", dns.TypeA)), from)
		if (postponed != nil) != want || !want && summarize(unpack(t, response)) != "REFUSED" {
			t.Errorf("%s: forwarded is %t", host, postponed != nil)
		}
	}
}

func TestFailover(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		good, dead := startUpstream(t, answerWith("192.0.2.7")), deadUpstream(t)
		failing, refusing := startUpstream(t, failWith(dns.RcodeServerFailure)), startUpstream(t, failWith(dns.RcodeRefused))
		p.forwarding(t, dead, failing.addr, refusing.addr, good.addr).check(example)
		p.forwarding(t, refusing.addr, dead).check([]exchangeCase{{"example.com", "A", "REFUSED"}})
		p.forwarding(t, dead).check([]exchangeCase{{"example.com", "A", "SERVFAIL"}})

		denying := startUpstream(t, failWith(dns.RcodeNameError))
		if got := p.forwarding(t, denying.addr, good.addr).ask("example.com", dns.TypeA); got.Rcode != dns.RcodeNameError {
			t.Errorf("NXDOMAIN is an answer, but it became %v", got)
		}
	})
}

func TestSilentUpstreamIsAskedLast(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		f := p.forwarding(t, startUpstream(t, silence).addr, startUpstream(t, answerWith("192.0.2.7")).addr)
		for range 3 {
			f.check(example)
		}
		if waits := f.forwarder.upstreams.current()[0].silent.Load(); waits != 1 {
			t.Errorf("%d queries waited for the silent upstream", waits)
		}
	})
}

func TestSlowNameDoesNotDemoteItsUpstream(t *testing.T) {
	t.Parallel()
	first := startUpstream(t, func(w dns.ResponseWriter, request *dns.Msg) {
		if request.Question[0].Name == "example.com." {
			answerWith("192.0.2.7")(w, request)
		}
	})
	f := fastPath.forwarding(t, first.addr, startUpstream(t, answerWith("192.0.2.8")).addr)
	slow := f.dial()
	must(t, slow.WriteMsg(question("slow.example.com", dns.TypeA)))
	eventually(t, "the slow name is out", func() bool { return first.queries.Load() > 0 })
	f.check(example)
	receive(t, slow)
	f.check(example)
}

func TestLostAndForgedDatagrams(t *testing.T) {
	onPaths(t, udpPaths, func(t *testing.T, p path) {
		var lost atomic.Bool
		p.forwarding(t, startUpstream(t, func(w dns.ResponseWriter, request *dns.Msg) {
			if lost.CompareAndSwap(false, true) {
				return
			}
			wrongID, wrongName := responseWith(request, "192.0.2.66"), responseWith(request, "192.0.2.66")
			wrongID.Id++
			wrongName.Question[0].Name = "example.org."
			_, _ = w.Write([]byte("short"))
			for _, m := range []*dns.Msg{request, wrongID, wrongName, responseWith(request, "192.0.2.7")} {
				_ = w.WriteMsg(m)
			}
		}).addr).check(example)
	})
}

func TestOversizedResponseIsTruncated(t *testing.T) {
	onPaths(t, udpPaths, func(t *testing.T, p path) {
		f := p.forwarding(t, startUpstream(t, answerWith(hostsOf(100)...)).addr)
		if m, size := f.exchange(question("example.com", dns.TypeA)); size > 512 || !m.Truncated || len(m.Answer) == 0 {
			t.Errorf("%d bytes: %v", size, m)
		}
	})
}

func TestCallersOfOneQuestionShareItsAnswer(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		release := make(chan struct{})
		f := p.forwarding(t, startUpstream(t, func(w dns.ResponseWriter, request *dns.Msg) {
			<-release
			answerWith("192.0.2.7")(w, request)
		}).addr)

		names := []string{"example.com.", "EXAMPLE.com.", "example.COM."}
		var conns []*dns.Conn
		for i, name := range names {
			request := question(name, dns.TypeA).SetEdns0(1232, false)
			request.Id = uint16(i)
			request.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_COOKIE{Code: dns.EDNS0COOKIE, Cookie: fmt.Sprintf("%016d", i)}}
			conns = append(conns, f.dial())
			must(t, conns[i].WriteMsg(request))
		}
		eventually(t, "all wait", func() bool { return f.forUpstream.count.Load() == int64(len(names)) })
		close(release)
		for i, conn := range conns {
			m, _ := receive(t, conn)
			if int(m.Id) != i || m.Question[0].Name != names[i] || summarize(m) != "192.0.2.7" {
				t.Errorf("caller %d got %v", i, m)
			}
			if options := m.IsEdns0().Option; len(options) > 0 && options[0].String() != fmt.Sprintf("%016d", i) {
				t.Errorf("caller %d got the cookie %v", i, options[0])
			}
		}
	})
}

func TestEachSubnetGetsItsOwnAnswer(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		release := make(chan struct{})
		f := p.forwarding(t, startUpstream(t, func(w dns.ResponseWriter, request *dns.Msg) {
			<-release
			answerWith(request.IsEdns0().Option[0].(*dns.EDNS0_SUBNET).Address.String())(w, request)
		}).addr)

		subnets := []string{"192.0.2.0", "198.51.100.0", "198.51.100.0"}
		var conns []*dns.Conn
		for i, subnet := range subnets {
			request := question("example.com.", dns.TypeA).SetEdns0(1232, false)
			request.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_SUBNET{Code: dns.EDNS0SUBNET, Family: 1, SourceNetmask: 24, Address: net.ParseIP(subnet)}}
			conns = append(conns, f.dial())
			must(t, conns[i].WriteMsg(request))
		}
		eventually(t, "all wait", func() bool { return f.forUpstream.count.Load() == int64(len(subnets)) })
		close(release)
		for i, conn := range conns {
			if m, _ := receive(t, conn); summarize(m) != subnets[i] || len(m.IsEdns0().Option) != 1 {
				t.Errorf("caller %d got %v", i, m)
			}
		}
	})
}

func TestDoesNotForwardToItself(t *testing.T) {
	self := netip.MustParseAddrPort("127.0.0.1:5353")
	s := newServer(Options{Listen: self, Forward: []netip.AddrPort{self}}, sampleCatalog())
	if _, postponed := s.handlePacket(nil, pack(t, question("example.com", dns.TypeA)), local); postponed != nil {
		t.Error("the query was forwarded")
	}
}

// The other hop makes each query look new, and tries again when it fails.
func TestLoopThroughAnotherHopEnds(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		var sidecar atomic.Pointer[Server]
		var atHop atomic.Int64
		hop := startUpstream(t, func(w dns.ResponseWriter, request *dns.Msg) {
			atHop.Add(1)
			defer atHop.Add(-1)
			client := dns.Client{Net: p.network, Timeout: timeout}
			for range 2 {
				again := question(request.Question[0].Name, dns.TypeA).SetEdns0(1232, false)
				again.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_COOKIE{Code: dns.EDNS0COOKIE, Cookie: fmt.Sprintf("%016d", again.Id)}}
				if _, _, err := client.Exchange(again, sidecar.Load().Addr().String()); err != nil {
					return
				}
			}
			failWith(dns.RcodeServerFailure)(w, request)
		})
		f := p.forwarding(t, hop.addr)
		sidecar.Store(f.Server)

		f.check([]exchangeCase{{"example.com", "A", "SERVFAIL"}})
		eventually(t, "the loop has died", func() bool { return atHop.Load()+f.forUpstream.count.Load() == 0 })
		if n := hop.queries.Load(); n > 12 { // two forms of the question, each sent six times
			t.Errorf("one query became %d", n)
		}
	})
}

func TestTwoSidecarsThatForwardToEachOther(t *testing.T) {
	t.Parallel()
	var other atomic.Pointer[Server]
	relay := startUpstream(t, func(w dns.ResponseWriter, request *dns.Msg) {
		if response, err := dns.Exchange(request, other.Load().Addr().String()); err == nil {
			_ = w.WriteMsg(response)
		}
	})
	first := fastPath.forwarding(t, relay.addr, startUpstream(t, answerWith("192.0.2.7")).addr)
	other.Store(fastPath.forwarding(t, first.Addr()).Server)
	first.check(example)
}

func TestForwardsAreBounded(t *testing.T) {
	s := newServer(Options{Forward: startUpstream(t, silence).only()}, sampleCatalog())
	ctx, cancel := context.WithCancel(t.Context())
	var flying sync.WaitGroup
	defer flying.Wait()
	defer cancel()
	forward := func(i int) postponedReply {
		_, postponed := s.handlePacket(nil, pack(t, question(fmt.Sprintf("%d.example.com", i), dns.TypeA)), local)
		return postponed
	}
	for i := range maxFlights {
		postponed := forward(i)
		flying.Go(func() { postponed(ctx) })
	}
	eventually(t, "all are out", func() bool {
		s.forwarder.mu.Lock()
		defer s.forwarder.mu.Unlock()
		return s.forwarder.active == maxFlights
	})
	if got := summarize(unpack(t, forward(maxFlights)(ctx))); got != "SERVFAIL" || s.forUpstream.rejected.Load() != 1 {
		t.Errorf("one question too many got %s", got)
	}
}

func TestLoneFailureIsNotRemembered(t *testing.T) {
	var healed atomic.Bool
	fastPath.forwarding(t, startUpstream(t, func(w dns.ResponseWriter, request *dns.Msg) {
		if healed.Swap(true) {
			answerWith("192.0.2.7")(w, request)
		} else {
			failWith(dns.RcodeServerFailure)(w, request)
		}
	}).addr).check(append([]exchangeCase{{"example.com", "A", "SERVFAIL"}}, example...))
}

func TestSharedFailuresAreRememberedBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newForwarder(nil)
		known := func() int {
			f.mu.Lock()
			defer f.mu.Unlock()
			return len(f.flights)
		}
		for i := range maxCachedFailures + 10 {
			key := flightKey{name: fmt.Sprint(i)}
			flight, _, _ := f.joinFlight(key)
			_, _, err := f.joinFlight(key) // a second caller joins
			must(t, err)
			flight.err = errNoUpstream
			f.finishFlight(key, flight)
		}
		if _, first, _ := f.joinFlight(flightKey{name: "0"}); first || known() != maxCachedFailures {
			t.Errorf("%d failures are remembered; asked again: %t", known(), first)
		}
		time.Sleep(failureCacheTime + time.Millisecond)
		if _, first, _ := f.joinFlight(flightKey{name: "0"}); !first || known() != 1 {
			t.Errorf("later, %d questions are known; asked again: %t", known(), first)
		}
	})
}
