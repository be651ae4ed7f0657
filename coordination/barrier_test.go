package coordination_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestABarrierBlocksUntilItIsRemoved(t *testing.T) {
	w := newFixture(t)
	p, ctx, gate := w.newClient(), t.Context(), coordination.Barrier{Path: "/gates/start"}
	wantErr(t, gate.Wait(ctx, p.client, time.Now()), nil)
	wantErr(t, gate.Set(ctx, p.s), nil)
	wantErr(t, gate.Set(ctx, p.s), nil)
	wantErr(t, gate.Wait(ctx, p.client, time.Now()), coordination.ErrTimeout)

	waiter := w.newClient()
	passed := async(func() error { return gate.Wait(ctx, waiter.client, forever) })
	zktest.Eventually(t, "the waiter has looked", func() bool { return waiter.Traffic().Requests[zktest.OpGetData] == 1 })
	wantErr(t, zktest.Expire(waiter.Relay), nil)
	zktest.Eventually(t, "the waiter has looked again", func() bool {
		return waiter.client.Status().Sessions == 2 && waiter.Traffic().Requests[zktest.OpGetData] > 1
	})
	pending(t, passed, "the waiter passed a closed barrier")

	// Opened and closed in one instant.
	path := w.Chroot + gate.Path
	must(w.Conn.Multi(&zk.DeleteRequest{Path: path, Version: -1}, &zk.CreateRequest{Path: path, Data: []byte("10.0.0.1"), Acl: zk.WorldACL(zk.PermAll)}))
	wantErr(t, receive(t, passed), nil)
	wantErr(t, gate.Remove(ctx, p.s), nil)
	wantErr(t, gate.Remove(ctx, p.s), nil)
}

func TestMembersEnterAndLeaveTogetherRoundAfterRound(t *testing.T) {
	w := newFixture(t)
	const members, rounds = 4, 10
	barrier := coordination.DoubleBarrier{Path: "/batch", Members: members}
	var (
		came, worked [rounds]atomic.Int32
		running      sync.WaitGroup
	)
	deadline := time.Now().Add(30 * time.Second)
	for range members {
		p := w.newClient()
		running.Go(func() {
			for round := range rounds {
				came[round].Add(1)
				member := must(barrier.Enter(t.Context(), p.client, deadline))
				if n := came[round].Load(); n != members {
					t.Errorf("round %d began with %d members", round, n)
				}
				worked[round].Add(1)
				if err := member.Leave(t.Context(), deadline); err != nil || worked[round].Load() != members {
					t.Errorf("round %d ended with %d members done: %v", round, worked[round].Load(), err)
				}
			}
		})
	}
	running.Wait()
	if left := w.Children(barrier.Path); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestACrashedRoundDoesNotOpenTheNext(t *testing.T) {
	w := newFixture(t)
	w.Put("/batch/ready", "")
	barrier := coordination.DoubleBarrier{Path: "/batch", Members: 2}
	wantErr(t, second(barrier.Enter(t.Context(), w.newClient().client, time.Now())), coordination.ErrTimeout)
	if left := w.Children(barrier.Path); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestACrashedMemberIsNotWaitedFor(t *testing.T) {
	w := newFixture(t)
	barrier, crashing, survivor := coordination.DoubleBarrier{Path: "/batch", Members: 2}, w.newClient(), w.newClient()
	entered := async(func() *coordination.Member { return must(barrier.Enter(t.Context(), crashing.client, forever)) })
	member, crashed := must(barrier.Enter(t.Context(), survivor.client, forever)), receive(t, entered)
	left := async(func() error { return member.Leave(t.Context(), forever) })
	wantErr(t, zktest.Expire(crashing.Relay), nil)
	wantErr(t, receive(t, left), nil)
	wantErr(t, crashed.Leave(t.Context(), forever), coordination.ErrLost)
}
