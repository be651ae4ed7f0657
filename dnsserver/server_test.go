package dnsserver

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"runtime"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

func TestRunAfterItsContextHasEnded(t *testing.T) {
	s := newServer(Options{}, sampleCatalog())
	attach(t, s)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	must(t, s.Run(ctx))
	if !errors.Is(s.udp.Close(), net.ErrClosed) || !errors.Is(s.tcp.Close(), net.ErrClosed) {
		t.Error("a listener was left open")
	}
}

func TestRunEndsWhatIsWaiting(t *testing.T) {
	s := newServer(Options{Forward: startUpstream(t, silence).only()}, catalog.New())
	attach(t, s)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	for _, network := range []string{"udp", "tcp"} {
		conn := dial(t, network, s.Addr())
		must(t, conn.WriteMsg(question("orders.zk.local", dns.TypeA)))
		must(t, conn.WriteMsg(question("example.com", dns.TypeA)))
	}
	waiting := func() int64 { return s.forRegistry.count.Load() + s.forUpstream.count.Load() }
	eventually(t, "four queries wait", func() bool { return waiting() == 4 })
	cancel()
	must(t, <-done)
	if waiting() != 0 || s.counters.connections.Load() != 0 {
		t.Error("Run returned before its work had ended")
	}
}

// The client's socket is connected, so it sees no reply from another address.
func TestWildcardListenerAnswersFromTheAddressAsked(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has several loopback addresses")
	}
	upstream := startUpstream(t, answerWith("192.0.2.7"))
	onPaths(t, allPaths, func(t *testing.T, p path) {
		for listen, hosts := range map[string][]string{
			"0.0.0.0:0": {"127.0.0.1", "127.0.0.9"},
			"[::]:0":    {"127.0.0.9", "::1"},
			"[::1]:0":   {"::1"},
		} {
			if listen != "0.0.0.0:0" && !hasIPv6Loopback() {
				continue
			}
			f := p.start(t, Options{Listen: netip.MustParseAddrPort(listen), Forward: upstream.only()}, sampleCatalog())
			for _, host := range hosts {
				conn := dial(t, p.network, netip.AddrPortFrom(netip.MustParseAddr(host), f.Addr().Port()))
				for name, want := range map[string]string{"ns.addr.zk.local": host, "example.com": "192.0.2.7"} {
					must(t, conn.WriteMsg(question(name, dns.TypeANY)))
					if response, _ := receive(t, conn); summarize(response) != want {
						t.Errorf("on %s, asked at %s: %v", listen, host, response)
					}
				}
			}
		}
	})
}

func hasIPv6Loopback() bool {
	conn, err := net.ListenPacket("udp", "[::1]:0")
	return err == nil && conn.Close() == nil
}

// The queries are queued before the server reads, so that batches are full, mix
// every kind of packet, and outgrow the room for their replies.
func TestBurst(t *testing.T) {
	onPaths(t, udpPaths, func(t *testing.T, p path) {
		release := make(chan struct{})
		held := p
		held.loop = func(s *Server, ctx context.Context) error {
			select {
			case <-release:
			case <-ctx.Done():
			}
			return p.loop(s, ctx)
		}
		upstream := startUpstream(t, answerWith("192.0.2.7"))
		f := held.start(t, Options{Forward: upstream.only()}, catalogOf(services{"small": manyInstances(3), "large": manyInstances(1000)}))

		kinds := []struct {
			name    string
			answers int
		}{{"small.zk.local", 3}, {"all.large.zk.local", 1000}, {"example.com", 1}, {`o\032dd.zk.local`, 0}}
		conns := make([]*dns.Conn, 120)
		for i := range conns {
			conns[i] = f.dial()
			request := question(kinds[i%len(kinds)].name, dns.TypeA).SetEdns0(32000, false)
			request.Id = uint16(i)
			must(t, conns[i].WriteMsg(request))
			if i%7 == 0 {
				_, err := conns[i].Write([]byte("noise"))
				must(t, err)
			}
		}
		close(release)
		for i, conn := range conns {
			if m, _ := receive(t, conn); int(m.Id) != i || len(m.Answer) != kinds[i%len(kinds)].answers {
				t.Errorf("caller %d got reply %d, with %d answers", i, m.Id, len(m.Answer))
			}
		}
	})
}

func TestHalfClosedConnectionGetsItsReply(t *testing.T) {
	services := catalog.New()
	f := tcpPath.start(t, Options{}, services)
	conn := f.dial()
	must(t, conn.WriteMsg(question("late.zk.local", dns.TypeA)))
	must(t, conn.Conn.(*net.TCPConn).CloseWrite())
	eventually(t, "the query waits", func() bool { return f.forRegistry.count.Load() == 1 })
	services.Publish("late", catalog.Listing{Endpoints: manyInstances(1)})
	if response, _ := receive(t, conn); summarize(response) != "198.19.0.1" {
		t.Error(response)
	}
}

func TestConnectionLimit(t *testing.T) {
	f := tcpPath.start(t, Options{}, sampleCatalog())
	var last *dns.Conn
	for range maxConnections {
		last = f.dial()
		must(t, last.WriteMsg(question("dual.zk.local", dns.TypeA)))
		receive(t, last)
	}
	if _, err := f.dial().ReadMsg(); !errors.Is(err, io.EOF) {
		t.Errorf("one connection too many: %v", err)
	}
	last.Close()
	eventually(t, "the place is free", func() bool { return f.counters.connections.Load() < maxConnections })
	f.check([]exchangeCase{{"dual.zk.local", "A", "198.19.4.1"}})
}
