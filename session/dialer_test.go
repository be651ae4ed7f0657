package session_test

import (
	"context"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// resolverOf gives every name the same IPv4 addresses, in the same order.
func resolverOf(t *testing.T, addrs ...string) *net.Resolver {
	socket := must(net.ListenPacket("udp", "127.0.0.1:0"))
	t.Cleanup(func() { socket.Close() })
	server := &dns.Server{PacketConn: socket, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
		reply := new(dns.Msg).SetReply(request)
		reply.Authoritative = true
		for _, addr := range addrs {
			if q := request.Question[0]; q.Qtype == dns.TypeA {
				reply.Answer = append(reply.Answer, must(dns.NewRR(q.Name+" A "+addr)))
			}
		}
		_ = w.WriteMsg(reply)
	})}
	go func() { _ = server.ActivateAndServe() }() // it ends with the socket
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", socket.LocalAddr().String())
	}}
}

func TestEachAddressOfANameTakesItsTurn(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	port := uint16(zktest.Port(t))
	at := func(host string) string { return netip.AddrPortFrom(netip.MustParseAddr(host), port).String() }
	probe, err := net.Listen("tcp", at("127.0.0.2"))
	if err != nil {
		t.Skip("this system has only one loopback address:", err)
	}
	probe.Close()

	// The first closes each connection, as a server without a quorum does. Nothing
	// listens on the second.
	zktest.NewRelayAt(t, at("127.0.0.1"), addr).Refuse()
	first, second := zktest.NewRelayAt(t, at("127.0.0.3"), addr), zktest.NewRelayAt(t, at("127.0.0.4"), addr)
	second.Refuse()
	_, portText, _ := net.SplitHostPort(at("127.0.0.1"))
	client := run(t, "zk.example.:"+portText+chroot, session.Options{
		Timeout: 6 * time.Second, Resolver: resolverOf(t, "127.0.0.1", "127.0.0.2", "127.0.0.3", "127.0.0.4"),
	})
	s := connected(t, client)

	second.Heal()
	first.Stall()
	zktest.Eventually(t, "it has left the frozen server", func() bool { return client.Status().Connections == 2 })
	if client.Current() != s {
		t.Error("the session did not survive")
	}
}
