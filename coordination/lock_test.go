package coordination_test

import (
	"context"
	"errors"
	"regexp"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

var mutex = coordination.Lock{Recipe: coordination.Mutex, Path: "/locks/job"}

func (p testClient) lock(t *testing.T) *coordination.HeldLock {
	held, err := mutex.Acquire(t.Context(), p.client, "someone", forever)
	if err != nil {
		t.Error(err)
		return nil
	}
	t.Cleanup(func() { _ = held.Release(t.Context()) })
	return held
}

func (p testClient) lockAsync(t *testing.T) <-chan *coordination.HeldLock {
	return async(func() *coordination.HeldLock { return p.lock(t) })
}

func TestWaitersGoInOrderAndEachWakesOnce(t *testing.T) {
	w := newFixture(t)
	held := w.newClient().lock(t)
	if name := w.Children(mutex.Path)[0]; !regexp.MustCompile(`^_c_[0-9a-f-]{36}-lock-0{10}$`).MatchString(name) {
		t.Errorf("the node is named %s", name)
	}
	var (
		last  testClient
		turns []<-chan *coordination.HeldLock
	)
	for i := range 4 {
		last = w.newClient()
		turns = append(turns, last.lockAsync(t))
		w.awaitChildren(mutex.Path, i+2)
	}
	want := coordination.LockStatus{Held: true, Holder: "someone", Fence: held.Fence(), Waiting: 4}
	if got := must(mutex.Status(t.Context(), w.newClient().s)); got != want {
		t.Errorf("status %+v, want %+v", got, want)
	}
	zktest.Eventually(t, "the last waiter watches", func() bool { return last.Traffic().Requests[zktest.OpGetData] == 1 })
	before := last.Traffic().Requests[zktest.OpChildren]
	for _, turn := range turns {
		pending(t, turn, "a waiter jumped the queue")
		wantErr(t, held.Release(t.Context()), nil)
		next := receive(t, turn)
		if next.Fence() <= held.Fence() {
			t.Errorf("fence %d came after %d", next.Fence(), held.Fence())
		}
		held = next
	}
	if woke := last.Traffic().Requests[zktest.OpChildren] - before; woke != 1 {
		t.Errorf("the last waiter listed %d times in four releases", woke)
	}
}

func TestFenceGrowsWhenTheDirectoryIsMadeAgain(t *testing.T) {
	w := newFixture(t)
	p := w.newClient()
	first := p.lock(t)
	wantErr(t, first.Release(t.Context()), nil)
	w.Remove("/locks")
	if next := p.lock(t); next.Fence() <= first.Fence() {
		t.Errorf("fence %d came after %d", next.Fence(), first.Fence())
	}
}

func TestGivingUpLeavesNoNode(t *testing.T) {
	w := newFixture(t)
	p := w.newClient()
	must(mutex.Acquire(t.Context(), p.client, "", time.Now().Add(50*time.Millisecond)))
	for _, wait := range []time.Duration{0, 50 * time.Millisecond} {
		wantErr(t, second(mutex.Acquire(t.Context(), p.client, "", time.Now().Add(wait))), coordination.ErrTimeout)
	}
	// Cancel at every stage of joining.
	for i := range 40 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*100*time.Microsecond)
		wantErr(t, second(mutex.Acquire(ctx, p.client, "", forever)), context.DeadlineExceeded)
		cancel()
	}
	if nodes := w.Children(mutex.Path); len(nodes) != 1 {
		t.Errorf("the queue holds %v", nodes)
	}
}

func TestLostRepliesLeaveOneNodeAndThenNone(t *testing.T) {
	w := newFixture(t)
	p := w.newClient()
	lost := p.LoseReply(zktest.OpCreate)
	held := p.lock(t)
	receive(t, lost)
	receive(t, p.LoseReply(zktest.OpMulti))
	receive(t, held.Renewed())
	if nodes := w.Children(mutex.Path); len(nodes) != 1 || held.Err() != nil {
		t.Fatalf("the queue holds %v; the lock says %v", nodes, held.Err())
	}
	lost = p.LoseReply(zktest.OpDelete)
	wantErr(t, held.Release(t.Context()), nil)
	receive(t, lost)
	if nodes := w.Children(mutex.Path); len(nodes) != 0 {
		t.Errorf("the queue holds %v", nodes)
	}
}

func TestAPartitionedHolderEndsBeforeTheNextBegins(t *testing.T) {
	w := newFixture(t)
	cutOff := w.newClientWith(session.Options{Timeout: 3 * time.Second})
	held := cutOff.lock(t)
	turn := w.newClient().lockAsync(t)
	w.awaitChildren(mutex.Path, 2)
	cutOff.Stall()
	receive(t, turn)
	if _, kill := held.Deadlines(); time.Now().Before(kill) {
		t.Errorf("the next holder began %v before the first one's deadline", time.Until(kill))
	}
	wantErr(t, held.Err(), coordination.ErrLost)
	receive(t, held.Done())
}

func TestAHolderNoticesThatItsNodeIsGone(t *testing.T) {
	w := newFixture(t)
	held := w.newClientWith(session.Options{Timeout: 5 * time.Second}).lock(t)
	w.Remove("/locks")
	receive(t, held.Done())
	if err := held.Err(); !errors.Is(err, coordination.ErrLost) || err.Error() != "lost /locks/job: its node was removed" {
		t.Errorf("the lock says %v", err)
	}
}

func TestAWaiterQueuesAgainInItsNextSession(t *testing.T) {
	w := newFixture(t)
	held, waiter := w.newClient().lock(t), w.newClient()
	turn := waiter.lockAsync(t)
	w.awaitChildren(mutex.Path, 2)
	wantErr(t, zktest.Expire(waiter.Relay), nil)
	w.awaitChildren(mutex.Path, 2)
	pending(t, turn, "the waiter went ahead")
	wantErr(t, held.Release(t.Context()), nil)
	wantErr(t, receive(t, turn).Err(), nil)
}

func TestEachRecipeRefusesThePathsOfTheOthers(t *testing.T) {
	w := newFixture(t)
	p, ctx := w.newClient(), t.Context()
	queue := func(recipe coordination.Recipe) func(string) error {
		return func(path string) error {
			return second(coordination.Lock{Recipe: recipe, Path: path}.Acquire(ctx, p.client, "", time.Now()))
		}
	}
	recipes := map[string]func(path string) error{
		"/mutex": queue(coordination.Mutex),
		"/latch": queue(coordination.Latch),
		"/members": func(path string) error {
			return second(coordination.DoubleBarrier{Path: path, Members: 1}.Enter(ctx, p.client, time.Now()))
		},
		"/barrier": func(path string) error { return coordination.Barrier{Path: path}.Set(ctx, p.s) },
		"/ids":     func(path string) error { return second(coordination.NextIDs(ctx, p.s, path, 1)) },
		"/counter": func(path string) error { return second(coordination.Counter{Path: path}.Add(ctx, p.s, 1)) },
	}
	for path, use := range recipes {
		wantErr(t, use(path), nil)
	}
	w.Put("/rw/_c_0-__READ__0000000001", "")
	w.Put("/tree/branch", "")
	for name, use := range recipes {
		for _, path := range []string{"/mutex", "/latch", "/members", "/barrier", "/ids", "/counter", "/rw", "/tree"} {
			// Children do a counter no harm, and its data could be anyone's.
			beside := path == "/counter" && (name == "/mutex" || name == "/latch" || name == "/members")
			if path == name || beside {
				continue
			}
			if err := use(path); !errors.Is(err, coordination.ErrOtherRecipe) {
				t.Errorf("using %s as %s: %v", path, name, err)
			}
		}
	}
	w.Put("/config", "colour=blue")
	wantErr(t, coordination.Barrier{Path: "/config"}.Remove(ctx, p.s), coordination.ErrOtherRecipe)
}

func TestAWaiterOutlastsANodeThatIsPutInItsPath(t *testing.T) {
	w := newFixture(t)
	holder, waiter := w.newClient().lock(t), w.newClient()
	took := async(func() error {
		held, err := mutex.Acquire(t.Context(), waiter.client, "", forever)
		if err != nil {
			return err
		}
		return held.Release(t.Context())
	})
	w.awaitChildren(mutex.Path, 2)
	w.Put(mutex.Path+"/0runs", "")
	wantErr(t, holder.Release(t.Context()), nil)
	wantErr(t, receive(t, took), nil)
}

func TestAThrottledHolderKeepsTheLock(t *testing.T) {
	w := newFixture(t)
	p := w.newClientWith(session.Options{Timeout: 6 * time.Second})
	for _, op := range []zktest.Op{zktest.OpChildren, zktest.OpCreate, zktest.OpExists, zktest.OpDelete} {
		p.Throttle(op, 2)
	}
	held := p.lock(t)
	before := p.Traffic().Requests[zktest.OpMulti]
	p.Throttle(zktest.OpMulti, 3)
	zktest.Eventually(t, "it has renewed twice more", func() bool {
		return held.Err() != nil || p.Traffic().Requests[zktest.OpMulti] >= before+5
	})
	wantErr(t, held.Err(), nil)

	// Throttling that does not end is no confirmation.
	p.Throttle(zktest.OpMulti, 1000)
	receive(t, held.Done())
	wantErr(t, held.Err(), coordination.ErrLost)
	wantErr(t, held.Release(t.Context()), nil)
}
