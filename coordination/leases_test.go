package coordination_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func (p testClient) leases(t *testing.T) *coordination.Leases {
	leases := coordination.NewLeases(p.client, slog.New(slog.NewTextHandler(t.Output(), nil)))
	t.Cleanup(func() { leases.Close(context.Background()) })
	return leases
}

func TestALeaseEndsWhenItIsReleasedOrNotRenewed(t *testing.T) {
	w := newFixture(t)
	leases, ctx := w.newClient().leases(t), t.Context()
	first := must(leases.Acquire(ctx, mutex.Path, "", time.Hour, forever))
	wantErr(t, second(leases.Acquire(ctx, mutex.Path, "", time.Hour, time.Now())), coordination.ErrTimeout)
	wantErr(t, leases.Release(ctx, "/locks/other", first.ID), coordination.ErrNoLease)
	wantErr(t, leases.Release(ctx, mutex.Path, first.ID), nil)
	wantErr(t, leases.Release(ctx, mutex.Path, first.ID), coordination.ErrNoLease)

	next := must(leases.Acquire(ctx, mutex.Path, "", time.Hour, time.Now()))
	renewedAt := time.Now()
	renewed := must(leases.Renew(mutex.Path, next.ID, 200*time.Millisecond))
	w.newClient().lock(t)
	if waited := time.Since(renewedAt); renewed.TTL != 200*time.Millisecond || waited < renewed.TTL || renewed.Fence <= first.Fence {
		t.Errorf("%+v came after %+v, and ended in %v", renewed, first, waited)
	}
	wantErr(t, second(leases.Renew(mutex.Path, next.ID, time.Hour)), coordination.ErrNoLease)
}

func TestNoGrantIsCutShort(t *testing.T) {
	for name, fault := range map[string]func(*testing.T, testClient, *coordination.Leases){
		"by a partition": func(_ *testing.T, p testClient, _ *coordination.Leases) { p.Stall() },
		"by stopping":    func(t *testing.T, _ testClient, leases *coordination.Leases) { leases.Close(t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t)
			p := w.newClientWith(session.Options{Timeout: 3 * time.Second})
			leases := p.leases(t)
			id := must(leases.Acquire(t.Context(), mutex.Path, "", time.Hour, forever)).ID
			asked := time.Now()
			grant := must(leases.Renew(mutex.Path, id, time.Hour))
			other := w.newClient()
			took := async(func() time.Duration { other.lock(t); return time.Since(asked) })
			fault(t, p, leases)
			if after := receive(t, took); after < grant.TTL || grant.TTL <= 0 {
				t.Errorf("a grant of %v lasted %v", grant.TTL, after)
			}
			wantErr(t, second(leases.Renew(mutex.Path, id, time.Hour)), coordination.ErrNoLease)
		})
	}
}

func TestClosingRefusesWaiters(t *testing.T) {
	w := newFixture(t)
	w.newClient().lock(t)
	p := w.newClient()
	leases := p.leases(t)
	refused := async(func() error { return second(leases.Acquire(t.Context(), mutex.Path, "", time.Hour, forever)) })
	zktest.Eventually(t, "the waiter watches", func() bool { return p.Traffic().Requests[zktest.OpGetData] == 1 })
	leases.Close(t.Context())
	wantErr(t, receive(t, refused), coordination.ErrStopping)
	w.awaitChildren(mutex.Path, 1)
}

func TestLeasesAreBounded(t *testing.T) {
	w := newFixture(t)
	leases, ctx := w.newClient().leases(t), t.Context()
	var last coordination.Grant
	for i := range coordination.MaxLeases {
		last = must(leases.Acquire(ctx, fmt.Sprint("/locks/", i), "", time.Hour, forever))
	}
	wantErr(t, second(leases.Acquire(ctx, "/locks/more", "", time.Hour, forever)), coordination.ErrTooManyLeases)
	wantErr(t, leases.Release(ctx, fmt.Sprint("/locks/", coordination.MaxLeases-1), last.ID), nil)
	zktest.Eventually(t, "there is room for one", func() bool { return second(leases.Acquire(ctx, "/locks/more", "", time.Hour, forever)) == nil })
}
