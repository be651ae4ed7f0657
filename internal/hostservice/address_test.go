package hostservice

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/advertise"
)

func TestWhenAChosenAddressIsReplaced(t *testing.T) {
	own, other := netip.MustParseAddr("10.0.0.5"), netip.MustParseAddr("10.0.1.5")
	networks := map[string]advertise.Network{
		"same":    {Addrs: []netip.Addr{own}, Choice: own},
		"outage":  {Addrs: []netip.Addr{own}},
		"second":  {Addrs: []netip.Addr{own, other}, Choice: other},
		"none":    {},
		"unknown": {Addrs: []netip.Addr{other}},
		"other":   {Addrs: []netip.Addr{other}, Choice: other},
	}
	for _, c := range []struct {
		addr, looks               string
		exclusive, lost, outdated bool
	}{
		{addr: "10.0.0.5", looks: "same outage second second second"},
		{addr: "10.0.0.5", looks: "other other same other other"},
		{addr: "10.0.0.5", looks: "none none none same"},
		{addr: "10.0.0.5", looks: "none none unknown", lost: true},
		{addr: "10.0.0.5", looks: "none none other", lost: true, outdated: true},
		{addr: "10.0.0.5", looks: "none none other", exclusive: true, lost: true},
		{addr: "127.0.0.1", looks: "none none none"},
		{addr: "127.0.0.1", looks: "none other", outdated: true},
		{addr: "127.0.0.1", looks: "none other", exclusive: true},
	} {
		var got chosenAddress
		for i, look := range strings.Fields(c.looks) {
			got.observe(netip.MustParseAddr(c.addr), c.exclusive, networks[look], 2*time.Second, time.Unix(int64(i+1), 0))
		}
		if got.lost != c.lost || got.outdated != c.outdated {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestChecksMoveOnlyBehindAPortMapping(t *testing.T) {
	given, inside, other := netip.MustParseAddr("203.0.113.1"), netip.MustParseAddr("203.0.113.2"), netip.MustParseAddr("203.0.113.3")
	for checkAt, wantMove := range map[netip.Addr]bool{given: false, inside: true} {
		var cfg config.Service
		cfg.Advertise = given
		s := New(cfg, Options{}, slog.New(slog.DiscardHandler))
		s.addr, s.checkAt = registry.AddressOf(netip.AddrPortFrom(given, 80)), checkAt
		s.FollowNetwork(advertise.Network{Addrs: []netip.Addr{other}, Choice: other})
		if moved := s.checkAt != checkAt; moved != wantMove {
			t.Errorf("the host has lost %s, and the checks go to %s", checkAt, s.checkAt)
		}
	}
}
