package pick

import (
	"testing"
	"time"
)

var epoch = time.Unix(1_800_000_000, 0)

func TestEjectionDoublesUntilASuccess(t *testing.T) {
	var e ejection
	now := epoch
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 30, 30} {
		want := seconds * time.Second
		if got := e.failed(now, now); got != want {
			t.Fatalf("ejected for %v, want %v", got, want)
		}
		if e.failed(now.Add(-time.Millisecond), now) != 0 || e.failed(now.Add(want/2), now.Add(want/2)) != 0 {
			t.Fatal("a try from before the ejection's end made it longer")
		}
		if e.succeeded(now.Add(-time.Millisecond)) {
			t.Fatal("an answer to a try from before the failure ended the ejection")
		}
		if end := now.Add(want); e.admits(end.Add(-1)) || !e.admits(end) || !e.until(now).Equal(end) {
			t.Fatalf("the ejection does not last exactly %v", want)
		}
		now = now.Add(want)
	}
	if !e.succeeded(now) || e.failed(now, now) != time.Second {
		t.Error("a success did not start the count again")
	}
}

func TestOneRequestTriesAnInstanceAfterItsEjection(t *testing.T) {
	var e ejection
	back := epoch.Add(e.failed(epoch, epoch))
	e.drawn(back, time.Second)
	if e.admits(back.Add(time.Second/2)) || !e.admits(back.Add(time.Second)) {
		t.Error("the trial does not keep others away for exactly its length")
	}
	e.succeeded(back)
	if !e.admits(back) {
		t.Error("a good trial did not let the others in")
	}
}

func TestBudget(t *testing.T) {
	for _, c := range []struct{ perSecond, wantPerSecond int }{{1, 10}, {50, 10}, {1000, 200}} {
		var b budget
		const seconds = 60
		spent := 0
		for second := range time.Duration(seconds) {
			now := epoch.Add(second * time.Second)
			for range c.perSecond {
				b.request(now)
			}
			for b.spend(now, 100) {
				spent++
			}
		}
		if spent != c.wantPerSecond*seconds {
			t.Errorf("at %d requests a second: %d retries in %d s, want %d a second", c.perSecond, spent, seconds, c.wantPerSecond)
		}
	}
}

func TestAnInstanceThatFailsInPartIsSickUntilTheEvidenceIsGone(t *testing.T) {
	sick := &Instance{}
	service := NewService(1, func(Change) {})
	set := service.NewSet([]Member{{Instance: sick, Weight: 1}, {Instance: &Instance{}, Weight: 1}}, true, Rules{})
	sick.outlier.failures.sum = strongEvidence
	set.markOutlier(sick, epoch, Failing)
	answer := func() Cause {
		set.noteBegin(sick, epoch, Request{})
		set.noteEnd(Try{instance: sick, began: epoch}, epoch, Answered)
		return service.Status(sick, epoch).Outlier
	}
	if got := answer(); got != Failing || sick.outlier.cause != None {
		t.Errorf("after one good answer it is shown as %q, and passed over as %q", got, sick.outlier.cause)
	}
	for range 30 {
		answer()
	}
	if got := answer(); got != None {
		t.Errorf("after many it is shown as %q", got)
	}
}
