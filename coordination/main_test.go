package coordination_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestMain(m *testing.M) { zktest.Main(m) }

var forever time.Time

// fixture is an empty chroot, seen through a plain client.
type fixture struct {
	*zktest.Observer
	t    *testing.T
	addr string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	return &fixture{Observer: zktest.Observe(t, addr+chroot), t: t, addr: addr}
}

// testClient is one user of ZooKeeper, behind a relay of its own.
type testClient struct {
	*zktest.Relay
	client *session.Client
	s      *session.Session
}

func (w *fixture) newClient() testClient {
	return w.newClientWith(session.Options{Timeout: 20 * time.Second})
}

func (w *fixture) newClientWith(opts session.Options) testClient {
	relay := zktest.NewRelay(w.t, w.addr)
	opts.Ensemble = must(session.ParseEnsemble(relay.Addr + w.Chroot))
	client := session.New(opts, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	running.Go(func() { client.Run(w.t.Context()) })
	w.t.Cleanup(running.Wait)
	return testClient{relay, client, must(client.Session(w.t.Context()))}
}

func (w *fixture) awaitChildren(path string, n int) {
	w.t.Helper()
	zktest.Eventually(w.t, path+" has the expected number of children", func() bool { return len(w.Children(path)) == n })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func second[T any](_ T, err error) error { return err }

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func async[T any](f func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return result
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	select {
	case value := <-c:
		return value
	case <-ctx.Done():
		t.Fatal("nothing came in time")
		panic("unreachable")
	}
}

func pending[T any](t *testing.T, c <-chan T, what string) {
	t.Helper()
	select {
	case <-c:
		t.Fatal(what)
	default:
	}
}
