package members

import (
	"net/netip"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/registry"
)

func TestWhoIsRefusedForLackOfTLS(t *testing.T) {
	protocols := map[rune]string{'s': registry.HTTPS, 'p': registry.HTTP, 'g': registry.GRPC, 'd': registry.Dubbo, 't': registry.TCP}
	for _, c := range []struct {
		name    string
		history registry.TLSUse
		policy  registry.TLSPolicy
		mark    registry.Cause // of the first instance, which then has no node
		// instances has a letter for each protocol, the oldest first.
		instances, refused string
		use                registry.TLSUse
	}{
		{name: "nothing"},
		{name: "only plain", instances: "pp", use: registry.TLSMixed},
		{name: "others join", instances: "spgdt", refused: "pgd", use: registry.TLSAll},
		{name: "a move begins", instances: "ps", use: registry.TLSMixed},
		{name: "the plain one is the oldest", history: registry.TLSAll, instances: "ps", refused: "p", use: registry.TLSAll},
		{name: "a restart during a move", history: registry.TLSMixed, instances: "sp", use: registry.TLSMixed},
		{name: "a drain during a move", history: registry.TLSMixed, mark: registry.CauseDrain, instances: "ps", use: registry.TLSMixed},
		{name: "a move ends", history: registry.TLSMixed, instances: "ss", use: registry.TLSAll},
		{name: "TLS is sick", mark: registry.CauseFailed, instances: "sp", refused: "p", use: registry.TLSAll},
		{name: "https was a mistake", mark: registry.CauseStarting, instances: "s"},
		{name: "required", policy: registry.TLSRequired, instances: "ps", refused: "p", use: registry.TLSMixed},
		{name: "optional", history: registry.TLSAll, policy: registry.TLSOptional, instances: "sp", use: registry.TLSMixed},
	} {
		f := Facts{TLSHistory: registry.TLSHistory{Use: c.history}, TLSPolicy: c.policy}
		for i, letter := range c.instances {
			in := registry.Instance{Host: "127.0.0.1", Port: uint16(i + 1), Protocol: protocols[letter], Started: time.Unix(int64(i), 0)}
			if i == 0 && c.mark != "" {
				addr := registry.AddressOf(netip.MustParseAddrPort(in.HostPort()))
				f.Marks = []Mark{{Mark: registry.Mark{Addr: addr, Cause: c.mark}, Instance: in, Since: time.Unix(100, 0)}}
			} else {
				f.Nodes = append(f.Nodes, in)
			}
		}
		refused := ""
		for _, m := range List(f) {
			if m.Cause == CauseNoTLS && len(m.Serving) == 0 {
				refused += string(c.instances[m.Port-1])
			}
		}
		if refused != c.refused || f.tlsUse() != c.use {
			t.Errorf("%s: %q are refused and the use is %q, want %q and %q", c.name, refused, f.tlsUse(), c.refused, c.use)
		}
	}
}

func TestOutageDoesNotEndAMoveToTLS(t *testing.T) {
	secure, plain := registry.Instance{Port: 1, Protocol: registry.HTTPS}, registry.Instance{Port: 2, Protocol: registry.HTTP}
	var m Memory
	for _, nodes := range [][]registry.Instance{{plain, secure}, {secure}} {
		m.Update(Reading{Nodes: NewNodes(nodes), AfterBreak: true}, time.Minute, time.Unix(0, 0))
		m.UpdateTLS("", time.Unix(0, 0))
		if use := m.TLSHistory().Use; use != registry.TLSMixed {
			t.Errorf("with %d nodes the use is %q", len(nodes), use)
		}
	}
}

func TestOnlyAPolicyOverrulesAllTLS(t *testing.T) {
	now := time.Unix(1000, 0)
	all := registry.TLSHistory{}.Changed(registry.TLSAll, now)
	guess := registry.TLSHistory{}.Changed(registry.TLSMixed, now.Add(time.Hour))
	byPolicy := all.Changed(registry.TLSMixed, now.Add(-time.Hour)) // on a clock that is behind
	if all.Later(guess) != all || guess.Later(all) != all || all.Later(byPolicy) != byPolicy || byPolicy.Later(all) != byPolicy {
		t.Errorf("wrong order among %v, %v and %v", all, guess, byPolicy)
	}
}
