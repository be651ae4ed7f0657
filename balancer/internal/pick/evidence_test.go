package pick

import (
	"testing"
	"time"
)

// spoiledFromStart counts the requests that a new caller sends to an instance that spoils them all.
func spoiledFromStart(seed uint64, spoil func(Try, time.Time)) (spoiled int) {
	members := []Member{{Instance: new(Instance), Weight: 1}, {Instance: new(Instance), Weight: 1}, {Instance: new(Instance), Weight: 1}}
	set := NewService(seed, func(Change) {}).NewSet(members, true, Rules{})
	for n := range 750 {
		now := epoch.Add(time.Duration(n) * 20 * time.Millisecond)
		i := set.Draw(now, Request{})
		try, end := set.Begin(members[i].Instance, now, Request{}, true, time.Second), now.Add(4*time.Millisecond)
		if i > 0 {
			try.End(end, Answered)
		} else {
			spoiled++
			spoil(try, end)
		}
	}
	return spoiled
}

func TestCutResponsesAreFoundAsSoonAsErrors(t *testing.T) {
	for seed := range uint64(100) {
		failed := spoiledFromStart(seed, func(try Try, now time.Time) { try.End(now, ServerError) })
		cut := spoiledFromStart(seed, func(try Try, now time.Time) {
			try.End(now, Answered)
			try.FailedLate(now)
		})
		if cut > failed+1 {
			t.Errorf("seed %d: %d responses were cut, and only %d failed", seed, cut, failed)
		}
	}
}
