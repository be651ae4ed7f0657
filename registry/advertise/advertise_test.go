package advertise

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/hashicorp/go-sockaddr"
)

func TestParse(t *testing.T) {
	lo, _ := InterfaceOf(netip.MustParseAddr("127.0.0.1"))
	template := func(name string) string {
		return `{{ GetAllInterfaces | include "name" "` + name + `" | include "type" "IPv4" | limit 1 | attr "address" }}`
	}
	for text, want := range map[string]string{"10.1.0.20": "10.1.0.20", "[fd00::1]": "fd00::1", "::ffff:10.0.0.1": "10.0.0.1", template(lo.Name): "127.0.0.1"} {
		if got, err := Parse(text); err != nil || got.String() != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"10.0.0.1:80": "without a port", "myhost": "not an IP", "0.0.0.0": "no other host", "fe80::1%eth0": "no other host",
		"{{ Nonsense }}": "template is wrong", `{{ GetInterfaceIP "nosuch0" }}`: "0 addresses", `{{ "10.0.0.1 10.0.0.2" }}`: "2 addresses",
		template(lo.Name[1:]): "0 addresses", // a part of a name is not that name
	} {
		if got, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, %v; want mention of %q", text, got, err, want)
		}
	}
}

func TestChosenAddressIsOneThatPeersCanReach(t *testing.T) {
	if got, _ := Choose(netip.MustParseAddr("10.1.0.20")); got.String() != "10.1.0.20" {
		t.Errorf("with a route to ZooKeeper: %v", got)
	}
	on := func(name, addr string) sockaddr.IfAddr {
		return sockaddr.IfAddr{SockAddr: sockaddr.MustIPAddr(addr), Interface: net.Interface{Name: name}}
	}
	for want, candidates := range map[string]sockaddr.IfAddrs{
		"10.0.0.5":    {on("docker0", "172.17.0.1/16"), on("eth0", "10.0.0.5/24")},
		"203.0.113.7": {on("br-0f3a", "172.18.0.1/16"), on("eth0", "203.0.113.7/24")},
		"172.17.0.1":  {on("docker0", "172.17.0.1/16")},
		"127.0.0.1":   nil,
	} {
		if got := firstReachable(candidates); got.String() != want {
			t.Errorf("%v: got %v, want %s", candidates, got, want)
		}
	}
}

func TestChecksGoToLoopbackOnlyIfThatIsAdvertised(t *testing.T) {
	own, elsewhere := netip.MustParseAddr("127.0.0.12"), netip.MustParseAddr("203.0.113.7")
	if got := CheckAddress(own); got != own {
		t.Errorf("%v is checked at %v", own, got)
	}
	if got := CheckAddress(elsewhere); got != hostAddress() {
		t.Errorf("%v is checked at %v", elsewhere, got)
	}
}
