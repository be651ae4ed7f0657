package recent

import (
	"encoding/json"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var (
	addr  = netip.MustParseAddrPort("10.0.0.1:80")
	epoch = time.Unix(1_700_000_003, 0)
)

type sample struct {
	at     time.Time
	took   time.Duration
	failed bool
}

func checkPoint(t *testing.T, got Point, samples []sample) {
	t.Helper()
	var times []time.Duration
	var failures uint64
	for _, s := range samples {
		if !s.at.Before(got.Start) && s.at.Before(got.Start.Add(got.Length)) {
			times = append(times, s.took)
			if s.failed {
				failures++
			}
		}
	}
	if got.Requests != uint64(len(times)) || got.Failures != failures {
		t.Fatalf("%+v, want %d requests and %d failures", got, len(times), failures)
	}
	if len(times) == 0 {
		return
	}
	slices.Sort(times)
	for percent, value := range map[int]time.Duration{50: got.P50, 99: got.P99} {
		if exact := times[(len(times)*percent+99)/100-1]; (value - exact).Abs() > exact/30 {
			t.Fatalf("%+v: p%d is %v", got, percent, exact)
		}
	}
}

func TestFiguresAgreeWithEverySampleKept(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var figures Figures
	var samples []sample
	now := epoch
	for i := range 4000 {
		if random.IntN(200) == 0 {
			now = now.Add(time.Duration(random.IntN(60)) * time.Second)
		}
		s := sample{now, time.Duration(100+random.IntN(100)) * time.Microsecond << random.IntN(16), random.IntN(5) == 0}
		samples = append(samples, s)
		figures.Add(addr, s.at, s.took, s.failed)
		now = now.Add(time.Duration(1+random.IntN(200)) * time.Millisecond)
		if i%97 != 0 {
			continue
		}
		latest, history := figures.Latest(addr, now), figures.History(addr, now)
		if latest.Length < Step || latest.Length >= Step+time.Second || len(history) != Steps || now.Sub(history[0].Start) < (Steps-1)*Step {
			t.Fatalf("the latest covers %v, and the history has %d points from %v before", latest.Length, len(history), now.Sub(history[0].Start))
		}
		for _, p := range append(history, latest) {
			checkPoint(t, p, samples)
		}
		if s := figures.series[addr]; len(s.Points) > Steps || len(s.Seconds) > 2*int(stepSeconds) {
			t.Fatalf("%d points and %d seconds are kept", len(s.Points), len(s.Seconds))
		}
	}

	data, err := json.Marshal(figures.Save())
	var saved Saved
	if err != nil || json.Unmarshal(data, &saved) != nil {
		t.Fatalf("%s: %v", data, err)
	}
	var restored Figures
	restored.Restore(saved)
	if diff := cmp.Diff(figures.History(addr, now), restored.History(addr, now)); diff != "" {
		t.Errorf("after Save and Restore:\n%s", diff)
	}
	figures.Expire(now.Add(Steps * Step))
	if left := figures.Addresses(); len(left) > 0 {
		t.Errorf("%v is never forgotten", left)
	}
}

func TestFiguresFollowAClockThatIsSetBack(t *testing.T) {
	var figures Figures
	for i := range 100 {
		figures.Add(addr, epoch.Add(time.Duration(i)*time.Second), time.Millisecond, true)
	}
	back := epoch.Add(-time.Hour)
	figures.Add(addr, back, time.Millisecond, false)
	if got := figures.Latest(addr, back.Add(time.Millisecond)); got.Requests != 1 || got.Failures != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestARequestThatIsCountedLateErasesNothing(t *testing.T) {
	var figures Figures
	now := epoch.Add(5 * time.Second)
	figures.Add(addr, now, time.Millisecond, true)
	figures.Add(addr, epoch, time.Millisecond, false)
	figures.Expire(epoch)
	if got := figures.Latest(addr, now.Add(time.Millisecond)); got.Requests != 2 || got.Failures != 1 {
		t.Errorf("got %+v", got)
	}
}
