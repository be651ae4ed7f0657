package api

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/registry"
)

func TestTroubleOfAFollowedService(t *testing.T) {
	a, b := Instance{Address: netip.IPv6Loopback(), Port: 1}, Instance{Address: netip.IPv6Loopback(), Port: 2}
	both := Service{Instances: []Instance{a, b}}
	ejected, slow := Traffic{Address: a.AddrPort(), LastFailed: true}, Traffic{Address: b.AddrPort(), Outlier: "slow"}
	hung := Traffic{Address: b.AddrPort(), Outlier: "hung"}
	for _, c := range []struct {
		followed Followed
		severity Severity
		words    string
	}{
		{Followed{Service: both}, Good, ""},
		{Followed{Tagged: []Instance{a}}, Good, ""},
		{Followed{Tagged: []Instance{{Why: "a rule"}}}, Warn, "because of a routing rule"},
		{Followed{}, Bad, "has no instance"},
		{Followed{Problem: "forbidden"}, Bad, "cannot be read: forbidden"},
		{Followed{LastResort: []Instance{a}}, Bad, "last resort"},
		{Followed{Service: both, Traffic: []Traffic{ejected, hung}}, Bad, "has no working instance"},
		{Followed{Service: both, Traffic: []Traffic{ejected, slow}}, Warn, "2 of 2"},
		{Followed{Service: both, Traffic: []Traffic{slow}, States: []catalog.InstanceState{{Status: members.Because(registry.CauseFailed)}}}, Warn, "2 of 3"},
	} {
		c.followed.SetTraffic(c.followed.Traffic)
		if severity, words := c.followed.Trouble(); severity != c.severity || !strings.Contains(words, c.words) {
			t.Errorf("got %v %q, want %v %q", severity, words, c.severity, c.words)
		}
	}
}

func TestCommandLineIsReadyForAShell(t *testing.T) {
	for admin, want := range map[string]string{
		"127.0.0.1:8055": "", "0.0.0.0:8055": "", "0.0.0.0:9000": " --admin 127.0.0.1:9000", "[::1]:8055": " --admin '[::1]:8055'",
	} {
		if got := (Client{netip.MustParseAddrPort(admin)}).CommandLine("resume", "a$b"); got != "zksidecar resume --service 'a$b'"+want {
			t.Errorf("for %s: %s", admin, got)
		}
	}
}
