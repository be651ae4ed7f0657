package discovery

import (
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"
)

func TestPeerIsUnreachableAfterAWholeTimeoutWithoutAConnection(t *testing.T) {
	a, b := netip.MustParseAddrPort("127.0.0.1:1"), netip.MustParseAddrPort("127.0.0.1:2")
	// Each letter is a second: who answers, with "*" for both and "-" for neither.
	for _, c := range []struct {
		rounds    string
		anyListed bool
		want      []netip.AddrPort
	}{
		{"aaa", false, nil},
		{"aaaa", false, []netip.AddrPort{b}},
		{"aaa*aaa", false, nil},
		{"aaaa****", false, []netip.AddrPort{b}},
		{"a-------a", false, nil},
		{"----", true, []netip.AddrPort{a, b}},
	} {
		g := newStaleProber()
		for second, who := range c.rounds {
			g.observe(probeRound{a: who == 'a' || who == '*', b: who == '*'}, c.anyListed, 3*time.Second, time.Unix(int64(second), 0))
		}
		if got := slices.SortedFunc(maps.Keys(g.found), netip.AddrPort.Compare); !slices.Equal(got, c.want) {
			t.Errorf("%s: found %v, want %v", c.rounds, got, c.want)
		}
	}
}
