package session

import (
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/zktest"
)

// sessionOn connects to the first server, and then lets the session know of the others.
func sessionOn(t *testing.T, first string, others ...string) *Session {
	t.Helper()
	client := New(Options{Ensemble: Ensemble{Servers: []string{first}, Chroot: "/missing"}, Timeout: 30 * time.Second}, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	var running sync.WaitGroup
	running.Go(func() { client.Run(ctx) })
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	s, err := client.Session(ctx)
	if err != nil {
		t.Fatal(err)
	}
	client.opts.Ensemble.Servers = append([]string{first}, others...)
	return s
}

func TestACopyOfAnEnsembleIsAnother(t *testing.T) {
	t.Parallel()
	original, copied := zktest.Start(t, zktest.Options{}), zktest.Start(t, zktest.Options{})
	zktest.Observe(t, original.ConnectString()).Put("/dubbo/orders", "")
	copied.Kill()
	if err := os.RemoveAll(copied.Servers[0].DataDir()); err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(copied.Servers[0].DataDir(), os.DirFS(original.Servers[0].DataDir())); err != nil {
		t.Fatal(err)
	}
	if err := copied.Start(); err != nil {
		t.Fatal(err)
	}
	s := sessionOn(t, original.ConnectString(), copied.ConnectString())
	for range 5 {
		if got := s.FindMixedServers(t.Context()); !strings.HasSuffix(got, "with "+copied.ConnectString()) {
			t.Errorf("got %q", got)
		}
	}
}

func TestOneEnsembleIsNeverTakenForTwo(t *testing.T) {
	t.Parallel()
	e := zktest.Start(t, zktest.Options{
		Servers:  3,
		JVMFlags: []string{"-Dreadonlymode.enabled=true"},
		Config:   []string{"localSessionsEnabled=true", "localSessionsUpgradingEnabled=true"},
	})
	own := e.Leader()
	followers := slices.DeleteFunc(slices.Clone(e.Servers), func(s *zktest.Server) bool { return s == own })
	second, third := followers[0], followers[1]
	s := sessionOn(t, own.Addr, second.Addr, third.Addr)
	members, _ := s.members(t.Context())
	compare := func() (silent int) {
		found := s.compare(t.Context(), members)
		if len(found.foreign) > 0 {
			t.Error(found.problem())
		}
		return len(found.silent)
	}
	awaitSilent := func(want int) {
		t.Helper()
		zktest.Eventually(t, "the running servers answer", func() bool { return compare() == want })
	}
	awaitSilent(0)

	// A server that is thawed lags behind these writes.
	writer := zktest.Observe(t, own.Addr)
	third.Freeze()
	writer.Put("/a/b/c/d", "")
	third.Thaw()
	awaitSilent(0)

	third.Kill()
	awaitSilent(1)
	if err := third.Start(); err != nil {
		t.Fatal(err)
	}
	awaitSilent(0)

	// The session's own server is now a follower, and the leader changes. A local session would
	// not outlive that, and an ephemeral node makes it a global one.
	s = sessionOn(t, second.Addr)
	if _, err := s.Create(t.Context(), "/node", Spec{Kind: Ephemeral, Parents: Persistent}); err != nil {
		t.Fatal(err)
	}
	own.Kill()
	awaitSilent(1)

	second.Kill()
	zktest.Eventually(t, "the last server is read-only", func() bool { return third.Mode() == "read-only" })
	healthy := sessionOn(t, zktest.Start(t, zktest.Options{}).ConnectString(), third.Addr)
	if got := healthy.FindMixedServers(t.Context()); got != "" {
		t.Errorf("a read-only server cannot be judged, but: %s", got)
	}
}
