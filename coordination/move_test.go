package coordination_test

import (
	"context"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// newMove takes two chroots for two ensembles.
func newMove(t *testing.T) (m coordination.Move, old, fresh *fixture) {
	old = newFixture(t)
	addr, chroot := zktest.Shared(t)
	fresh = &fixture{Observer: zktest.Observe(t, addr+chroot), t: t, addr: addr}
	return coordination.Move{From: old.newClient().s, To: fresh.newClient().s}, old, fresh
}

func movePath(ctx context.Context, m coordination.Move, path string) error {
	if err := m.Begin(ctx); err != nil {
		return err
	}
	if err := m.Close(ctx, path); err != nil {
		return err
	}
	return second(m.Finish(ctx, path))
}

func TestAMoveWaitsForTheHolderAndAdmitsNoOther(t *testing.T) {
	m, old, fresh := newMove(t)
	ctx, lock := t.Context(), coordination.Lock{Recipe: coordination.Mutex, Path: "/jobs/backup"}
	held := must(lock.Acquire(ctx, old.newClient().client, "ann", forever))
	waiting, moved := make(chan string, 1), make(chan error, 1)
	m.Waiting = func(_, holder string) { waiting <- holder }
	go func() { moved <- movePath(ctx, m, "/jobs") }()
	if holder := <-waiting; holder != "ann" {
		t.Errorf("it waits for %q", holder)
	}
	refused := func() {
		t.Helper()
		// Any client's lock begins with one of these.
		for _, path := range []string{"/jobs/backup/lock-", "/jobs/backup", "/jobs/other"} {
			if _, err := old.Conn.Create(old.Chroot+path, nil, 0, zk.WorldACL(zk.PermAll)); err == nil {
				t.Errorf("%s was created", path)
			}
		}
		wantErr(t, second(lock.Acquire(ctx, old.newClient().client, "bob", forever)), session.ErrNoAuth)
	}
	refused()
	if len(moved) > 0 || held.Err() != nil {
		t.Fatalf("the move has ended, or the holder has: %v", held.Err())
	}
	wantErr(t, held.Release(ctx), nil)
	wantErr(t, <-moved, nil)
	_ = old.Conn.Delete(old.Chroot+lock.Path, -1) // as the server does with an empty container
	refused()

	next := must(lock.Acquire(ctx, fresh.newClient().client, "bob", forever))
	if status := must(lock.Status(ctx, m.To)); next.Fence() < held.Fence()+1<<32 || status.Fence != next.Fence() {
		t.Errorf("the fence %d became %d, and is shown as %d", held.Fence(), next.Fence(), status.Fence)
	}
}

func TestAMoveCopiesOnceAndOverwritesNothing(t *testing.T) {
	m, old, fresh := newMove(t)
	ctx, counter := t.Context(), coordination.Counter{Path: "/app/visits"}
	must(counter.Add(ctx, m.From, 7))
	old.Put("/app/colour", "blue")
	fresh.Put("/app/colour", "red")
	if err := movePath(ctx, m, "/app"); err == nil || !strings.Contains(err.Error(), "other data at /app/colour") || fresh.Get("/app/colour") != "red" {
		t.Fatalf("beside other data: %v", err)
	}
	fresh.Remove("/app/colour")
	wantErr(t, movePath(ctx, m, "/app"), nil)
	wantErr(t, second(counter.Add(ctx, m.From, 1)), session.ErrNoAuth)
	if sum := must(counter.Add(ctx, m.To, 1)); sum != 8 || fresh.Get("/app/colour") != "blue" {
		t.Errorf("the counter is %d", sum)
	}
	fresh.Remove("/app/colour")
	wantErr(t, movePath(ctx, m, "/app"), nil)
	if left := fresh.Children("/app"); len(left) != 1 || must(counter.Get(ctx, m.To)) != 8 {
		t.Errorf("a second run has left %q", left)
	}
	if err := (coordination.Move{From: m.To, To: fresh.newClient().s}).Begin(ctx); err == nil {
		t.Error("it moved an ensemble to itself")
	}
}

func TestIDsStayAheadOverSeveralMoves(t *testing.T) {
	m, _, fresh := newMove(t)
	ctx := t.Context()
	addr, chroot := zktest.Shared(t)
	third := (&fixture{Observer: zktest.Observe(t, addr+chroot), t: t, addr: addr}).newClient().s
	for _, step := range []coordination.Move{m, {From: m.To, To: third}} {
		wantErr(t, step.Begin(ctx), nil)
		// The old ensemble's ID is the later one, on a path that was left out.
		if ahead, behind := must(coordination.NextIDs(ctx, step.To, "/ids", 1))[0], must(coordination.NextIDs(ctx, step.From, "/ids", 1))[0]; ahead <= behind {
			t.Errorf("%d is not above %d", ahead, behind)
		}
	}
	fresh.Put("/zksidecar/zxid-offset", "junk")
	if ids, err := coordination.NextIDs(ctx, m.To, "/ids", 1); err == nil {
		t.Errorf("got %v without the offset", ids)
	}
}
