package http2

import (
	"math"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/limit"
)

func TestWindowGrowsOnlyIfItHoldsThePeerBack(t *testing.T) {
	for name, c := range map[string]struct {
		part  int64 // of the window, in each piece
		pause time.Duration
		want  int64
	}{
		"a stream of small messages": {64, 100 * time.Millisecond, defaultWindow},
		"a stream of rare messages":  {2, time.Minute, defaultWindow},
		"a near peer":                {4, time.Millisecond, maxStreamWindow},
		"a distant peer":             {1, 600 * time.Millisecond, maxStreamWindow},
	} {
		synctest.Test(t, func(t *testing.T) {
			limiter := limit.New(limit.Process{Files: fstest.MapFS{}, SetMemoryLimit: func(int64) int64 { return math.MaxInt64 }})
			s := &stream{conn: &conn{err: errClosed}, receive: newWindow(defaultWindow), usage: limiter.NewUsage(nil)}
			for range 1000 {
				n := s.receive.size / c.part
				if !s.receive.take(n) {
					t.Fatalf("%s: the window is used up", name)
				}
				s.refund(n)
				time.Sleep(c.pause)
			}
			if w := s.receive; w.size != c.want || w.available+w.consumed != w.size {
				t.Errorf("%s: %+v", name, w)
			}
		})
	}
}
