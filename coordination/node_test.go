package coordination_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestWritesWhoseReplyIsLost(t *testing.T) {
	w := newFixture(t)
	ctx := t.Context()
	create := func(path string, spec session.Spec) func(*session.Session) error {
		return func(s *session.Session) error { return second(coordination.Create(ctx, s, path, spec)) }
	}
	set := func(version int32) func(*session.Session) error {
		return func(s *session.Session) error { return coordination.Set(ctx, s, "/n/a", []byte("x"), version) }
	}
	w.Put("/n/tree/branch/leaf", "")
	for _, step := range []struct {
		op    zktest.Op
		write func(*session.Session) error
		want  error
	}{
		{zktest.OpCreate, create("/n/a", session.Spec{Kind: session.Persistent}), coordination.ErrUnknownOutcome},
		{zktest.OpCreate, create("/n/b", session.Spec{Kind: session.Ephemeral}), nil},
		{zktest.OpCreate, create("/n/c", session.Spec{Kind: session.Persistent, Sequential: true}), coordination.ErrUnknownOutcome},
		{zktest.OpSetData, set(0), coordination.ErrUnknownOutcome},
		{zktest.OpSetData, set(session.AnyVersion), nil},
		{zktest.OpDelete, func(s *session.Session) error { return coordination.Delete(ctx, s, "/n/a", 2) }, nil},
		{zktest.OpDelete, func(s *session.Session) error { return coordination.DeleteTree(ctx, s, "/n/tree", 0) }, nil},
	} {
		p := w.newClient()
		lost := p.LoseReply(step.op)
		wantErr(t, step.write(p.s), step.want)
		receive(t, lost)
	}
	if got := w.Children("/n"); !slices.Equal(got, []string{"b", "c0000000003"}) {
		t.Errorf("/n holds %v", got)
	}
}

func TestFollowingOutlastsTheNodeAndTheSession(t *testing.T) {
	w := newFixture(t)
	p := w.newClient()
	ctx, cancel := context.WithCancel(t.Context())
	data, children := make(chan string, 10), make(chan string, 10)
	report := func(to chan<- string) func(coordination.Observation) error {
		return func(o coordination.Observation) error {
			if !o.Exists {
				o.Data = []byte("missing")
			}
			to <- string(o.Data) + strings.Join(o.Children, ",")
			return nil
		}
	}
	var following sync.WaitGroup
	following.Go(func() { _ = coordination.FollowData(ctx, p.client, "/app", report(data)) })
	following.Go(func() { _ = coordination.FollowChildren(ctx, p.client, "/app", report(children)) })
	defer following.Wait()
	defer cancel()
	expect := func(c <-chan string, want string) {
		t.Helper()
		if got := receive(t, c); got != want {
			t.Fatalf("saw %q, want %q", got, want)
		}
	}
	for range 2 {
		expect(data, "missing")
		expect(children, "missing")
		w.Put("/app", "1")
		expect(data, "1")
		expect(children, "")
		wantErr(t, zktest.Expire(p.Relay), nil)
		w.Put("/app", "2")
		expect(data, "2")
		w.Put("/app/child", "")
		expect(children, "child")
		w.Remove("/app")
	}
}

func is(want int64) coordination.Condition {
	return func(revision int64) bool { return revision == want }
}

func TestOneWriterWinsARevisionThoughItsReplyIsLost(t *testing.T) {
	w := newFixture(t)
	ctx, stock, s := t.Context(), coordination.Setting{Path: coordination.SettingsRoot + "/stock"}, w.newClient().s
	var revision atomic.Int64
	for range 2 { // to create it, and to replace it
		var (
			racing  sync.WaitGroup
			winners atomic.Int32
		)
		seen := revision.Load()
		for range 5 {
			p := w.newClient()
			p.LoseReply(zktest.OpMulti)
			racing.Go(func() {
				switch won, created, err := stock.Put(ctx, p.s, []byte("0"), is(seen)); {
				case err == nil && created == (seen == 0):
					winners.Add(1)
					revision.Store(won)
				case !errors.Is(err, coordination.ErrConflict):
					t.Errorf("created %v: %v", created, err)
				}
			})
		}
		racing.Wait()
		if now := must(stock.Get(ctx, s)); winners.Load() != 1 || now.Revision != revision.Load() {
			t.Fatalf("%d won, with revision %d; the value is %+v", winners.Load(), revision.Load(), now)
		}
	}

	last := revision.Load()
	if got := must(stock.Await(ctx, s, is(0), time.Now())); got.Revision != last {
		t.Errorf("at the deadline got %+v", got)
	}
	gone := async(func() coordination.Value { return must(stock.Await(ctx, s, is(0), forever)) })
	wantErr(t, second(stock.Delete(ctx, s, is(last-1))), coordination.ErrConflict)
	if !must(stock.Delete(ctx, s, is(last))) || receive(t, gone).Revision != 0 {
		t.Error("the deletion was not reported")
	}
}

func TestAValueMadeAgainBetweenTheReadAndTheWriteIsAConflict(t *testing.T) {
	w := newFixture(t)
	ctx, s, colour := t.Context(), w.newClient().s, coordination.Setting{Path: coordination.SettingsRoot + "/colour"}
	red, _, err := colour.Put(ctx, s, []byte("red"), is(0))
	wantErr(t, err, nil)
	_, _, err = colour.Put(ctx, s, []byte("blue"), func(revision int64) bool {
		if revision == red {
			must(colour.Delete(ctx, s, is(red)))
			_, _, err := colour.Put(ctx, s, []byte("green"), is(0))
			wantErr(t, err, nil)
		}
		return revision == red
	})
	wantErr(t, err, coordination.ErrConflict)
}

func TestASettingIsPrivateToItsCreator(t *testing.T) {
	w := newFixture(t)
	owner := w.newClientWith(session.Options{Timeout: 20 * time.Second, Auth: "app:secret"})
	secret := coordination.Setting{Path: coordination.SettingsRoot + "/password"}
	_, _, err := secret.Put(t.Context(), owner.s, []byte("x"), is(0))
	wantErr(t, err, nil)
	wantErr(t, second(secret.Get(t.Context(), owner.s)), nil)
	wantErr(t, second(secret.Get(t.Context(), w.newClient().s)), session.ErrNoAuth)
}
