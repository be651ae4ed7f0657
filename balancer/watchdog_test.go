package balancer

import (
	"cmp"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

// silentInstance never answers, and its host is alive.
type silentInstance struct{ message.Instance }

func (silentInstance) HalfClose()                 {}
func (silentInstance) Unacked(time.Duration) bool { return false }
func (silentInstance) Abort()                     {}

func TestOnlyAHalfClosedClientsWaitIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w watchdog
		w.start(&call{opts: &Options{ConnectTimeout: time.Second}, replayable: true})
		defer w.stop()
		w.watch(silentInstance{}, time.Now())
		after := func(d time.Duration, want error) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			if got := w.explain(nil); !errors.Is(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
		after(time.Hour, nil)
		w.halfClose()
		after(59*time.Second, nil)
		w.progress()
		after(59*time.Second, nil)
		after(time.Second, errHalfClosedTimeout)
	})
}

func TestSlowRequestAfterQuickOnesIsNoticedOnTime(t *testing.T) {
	for _, quick := range []int{0, 1, 2, 60, 100, 250} {
		for _, timeout := range []time.Duration{0, slowAfter / 5} {
			synctest.Test(t, func(t *testing.T) {
				slowAt := make(chan time.Time, quick+1)
				w := watchdog{onSlow: func() { slowAt <- time.Now() }}
				begin := func() { w.start(&call{opts: &Options{ConnectTimeout: time.Second}, began: time.Now()}) }
				for range quick {
					begin()
					time.Sleep(time.Millisecond)
					w.stop()
				}
				begin()
				defer w.stop()
				w.setResponseTimeout(timeout)
				want := time.Now().Add(cmp.Or(timeout, slowAfter))
				if got := <-slowAt; !got.Equal(want) {
					t.Errorf("after %d quick requests, with timeout %v, it is late by %v", quick, timeout, got.Sub(want))
				}
			})
		}
	}
}
