package doctor

import (
	"net/netip"
	"strings"
	"testing"
)

// The end-to-end tests break a real resolver. These are the hosts that they cannot make.
func TestExplain(t *testing.T) {
	usual, wide := netip.MustParseAddrPort("127.0.0.1:8053"), netip.MustParseAddrPort("0.0.0.0:53")
	const ubuntu = "files mdns4_minimal [NOTFOUND=return] dns"
	for _, c := range []struct {
		system               system
		domains, topic, text string
	}{
		{system{listener: usual, macOS: true}, "zk.local", "resolver", "`port 8053` in /etc/resolver/zk.local"},
		{system{listener: usual, hosts: ubuntu, usesResolved: true}, "zk.local zk.internal", "resolver", "`DNS=127.0.0.1:8053` and `Domains=~zk.local ~zk.internal`"},
		{system{listener: wide, hosts: "files resolve [!UNAVAIL=return] dns", usesResolved: true, listsSidecar: true}, "zk.local", "mdns", "`DNS=127.0.0.1:53`"},
		{system{listener: wide, hosts: ubuntu, listsSidecar: true}, "zk.local", "mdns", "`mdns4_minimal [NOTFOUND=return]`"},
		// mDNS is not the cause for another domain, after dns, or while the sidecar is never asked.
		{system{listener: wide, hosts: ubuntu, listsSidecar: true}, "zk.internal", "resolver", "nscd"},
		{system{listener: wide, hosts: "files dns mdns4 [NOTFOUND=return]", listsSidecar: true}, "zk.local", "resolver", "nscd"},
		{system{listener: usual, hosts: ubuntu, others: []string{"10.0.0.2"}}, "zk.local", "resolver", "--dns-forward 10.0.0.2"},
		{system{listener: usual}, "zk.local", "resolver", "names no server"},
	} {
		topic, cause, fix := c.system.explain(strings.Fields(c.domains))
		if topic != c.topic || !strings.Contains(cause+fix, c.text) {
			t.Errorf("%+v for %s: %s: %s. %s", c.system, c.domains, topic, cause, fix)
		}
	}
}

func TestTheAdviceUnderDockerMakesNoLoop(t *testing.T) {
	_, _, fix := system{others: []string{dockerResolver}}.explain([]string{"zk.local"})
	if strings.Contains(fix, dockerResolver) || !strings.Contains(fix, "--dns-forward off") {
		t.Errorf("the cure is %s", fix)
	}
}
