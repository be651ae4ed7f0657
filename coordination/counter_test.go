package coordination_test

import (
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestCountersKeepTheirWidth(t *testing.T) {
	w := newFixture(t)
	s, ctx := w.newClient().s, t.Context()
	wide, narrow := coordination.Counter{Path: "/c/wide"}, coordination.Counter{Path: "/c/narrow", Narrow: true}
	if got := must(wide.Get(ctx, s)); got != 0 || w.Children("/c") != nil {
		t.Errorf("a missing counter reads %d, and /c holds %v", got, w.Children("/c"))
	}
	must(wide.Add(ctx, s, -2))
	must(narrow.Add(ctx, s, math.MaxInt32-1))
	wide.Narrow, narrow.Narrow = true, false
	must(wide.Add(ctx, s, 1))
	must(narrow.Add(ctx, s, 1))
	wantErr(t, second(narrow.Add(ctx, s, 1)), coordination.ErrOverflow)
	wantErr(t, second(wide.Add(ctx, s, math.MinInt64)), coordination.ErrOverflow)
	if a, b := w.Get(wide.Path), w.Get(narrow.Path); a != "\xff\xff\xff\xff\xff\xff\xff\xff" || b != "\x7f\xff\xff\xff" {
		t.Errorf("the nodes hold %x and %x", a, b)
	}
}

func TestEveryAddCountsOnceThoughRepliesAreLost(t *testing.T) {
	w := newFixture(t)
	const parties, adds = 4, 5
	counter := coordination.Counter{Path: "/hits"}
	sums := make([]int64, parties*adds)
	var adding sync.WaitGroup
	for i := range parties {
		p := w.newClient()
		adding.Go(func() {
			for j := range adds {
				if j%2 == 0 {
					p.LoseReply(zktest.OpMulti)
				}
				sums[i*adds+j] = must(counter.Add(t.Context(), p.s, 1))
			}
			if p.client.Status().Connections < 2 {
				t.Error("no reply was lost")
			}
		})
	}
	adding.Wait()
	slices.Sort(sums)
	if total := must(counter.Get(t.Context(), w.newClient().s)); total != parties*adds || len(slices.Compact(sums)) != parties*adds {
		t.Errorf("the total is %d, and the sums were %v", total, sums)
	}
	if receipts := w.Children(counter.Path); len(receipts) > 0 {
		t.Errorf("left %v", receipts)
	}
}

func TestAnAddSaysWhenItsOutcomeIsUnknown(t *testing.T) {
	w := newFixture(t)
	p, counter := w.newClient(), coordination.Counter{Path: "/hits"}
	// Connections in quick succession cause a pause, in which the relay can start to refuse.
	for connections := 1; connections < 6; connections++ {
		p.Cut()
		zktest.Eventually(t, "the client is back", func() bool { return p.client.Status().Connections > connections })
	}
	lost := p.LoseReply(zktest.OpMulti)
	result := async(func() error { return second(counter.Add(t.Context(), p.s, 1)) })
	receive(t, lost)
	wantErr(t, zktest.Expire(p.Relay), nil)
	wantErr(t, receive(t, result), coordination.ErrUnknownOutcome)
	if total := must(counter.Get(t.Context(), w.newClient().s)); total != 1 {
		t.Errorf("the total is %d", total)
	}
}

func TestIDsOnlyGrow(t *testing.T) {
	w := newFixture(t)
	p, other := w.newClient(), w.newClient()
	var all []int64
	draw := func(p testClient, count int) {
		ids := must(coordination.NextIDs(t.Context(), p.s, "/ids/order", count))
		if len(ids) != count {
			t.Errorf("asked for %d and got %d", count, len(ids))
		}
		all = append(all, ids...)
	}
	draw(p, 1)
	draw(other, 3000)
	lost := p.LoseReply(zktest.OpSetData)
	draw(p, 1024)
	receive(t, lost)
	w.Remove("/ids")
	draw(other, 2)
	if !slices.IsSorted(all) || len(slices.Compact(slices.Clone(all))) != len(all) {
		t.Error("an ID went back or came twice")
	}
}
