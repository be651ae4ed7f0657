package dnsserver

import (
	"context"
	"log/slog"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/base/listen"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

func TestReplacedServerLosesNoQuery(t *testing.T) {
	onPaths(t, allPaths, func(t *testing.T, p path) {
		var sockets listen.Set
		defer sockets.Close()
		run := func(s *Server) <-chan error {
			attachTo(t, s, &sockets)
			done := make(chan error, 1)
			go func() { done <- s.run(t.Context(), func(ctx context.Context) error { return p.loop(s, ctx) }) }()
			return done
		}
		services := catalog.New()
		old := newServer(Options{}, services)
		oldDone := run(old)
		conn := dial(t, p.network, old.Addr())
		must(t, conn.WriteMsg(question("late.zk.local", dns.TypeA)))
		eventually(t, "the query waits", func() bool { return old.forRegistry.count.Load() == 1 })

		next := New(Options{Listen: old.opts.Listen, Domains: []string{"corp"}}, old, services, slog.New(slog.DiscardHandler))
		nextDone := run(next)
		t.Cleanup(func() { must(t, <-nextDone) })
		old.Retire()
		eventually(t, "the next server runs", func() bool { return old.latest.Load() == next })
		services.Publish("late", catalog.Listing{Endpoints: manyInstances(1)})
		if response, _ := receive(t, conn); summarize(response) != "198.19.0.1" {
			t.Errorf("the waiting query: %v", response)
		}
		must(t, conn.WriteMsg(question("late.corp", dns.TypeA)))
		if response, _ := receive(t, conn); summarize(response) != "198.19.0.1" {
			t.Errorf("the next query of the same caller: %v", response)
		}
		conn.Close()
		must(t, <-oldDone)
		if got := next.counters.responses[sidecarSource][1][1].Load(); got != 2 {
			t.Errorf("%d responses are counted", got)
		}
	})
}
