package registrar

import (
	"net/netip"
	"testing"
	"time"
	"unicode"

	"github.com/zksidecar/zksidecar/registry"
)

// Each letter is what one pass sees, three seconds after the one before. We were the primary before b.
//
//	r  we refuse our checks    p  we pass them    d  our port is closed    x  we fail in another way
//
// A capital says that b is registered. "!" says that an operator has taken b out, and "m" that we are registered.
func TestWhenAnEarlierPrimaryMayTakeOver(t *testing.T) {
	us, b := registry.AddressOf(netip.MustParseAddrPort("10.0.0.1:1")), registry.AddressOf(netip.MustParseAddrPort("10.0.0.2:1"))
	for passes, want := range map[string]bool{
		"Dp": false, "DP": false, "DPp": false, "Xp": false, "Drp": false,
		"Rp": true, "DRp": true, "Rrp": true, "RPp": true, "RXp": true, "R!p": true, "DPRp": true,
		"RDp": false, "Rdp": false, "RP!p": false, "RPPPPPPPPp": false, "RPPPPPPPPRp": true, "RpmXp": false,
	} {
		var (
			f      fence
			fenced bool
		)
		s := sight{addr: us, stored: registry.PrimaryRecord{}.WithPrimary(us).WithPrimary(b), swapTime: 20 * time.Second, now: time.Now()}
		for _, letter := range passes {
			if letter == '!' {
				s.stored = s.stored.WithLeft(registry.CauseStop)
				continue
			}
			seen := unicode.ToLower(letter)
			s.now = s.now.Add(3 * time.Second)
			s.otherListed, s.listed = seen != letter, seen == 'm'
			s.passes, s.server.refuses = seen == 'p' || seen == 'm', seen == 'r'
			if seen == 'd' {
				s.server.stops++
			}
			_, fenced = f.judge(s)
		}
		if fenced == want {
			t.Errorf("after %s, fenced is %v", passes, fenced)
		}
	}
}
