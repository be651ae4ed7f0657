//go:build !race

package pick

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const ms = time.Millisecond

func sound(r *rand.Rand, _ int, _ time.Duration) (time.Duration, bool) {
	return logNormal(r, 4*ms, 0.3), false
}

var sicknesses = map[string]struct {
	behave behaviour
	bound  float64
}{
	"failing":      {func(*rand.Rand, int, time.Duration) (time.Duration, bool) { return ms, true }, 0.02},
	"half failing": {func(r *rand.Rand, _ int, _ time.Duration) (time.Duration, bool) { return 4 * ms, r.IntN(2) == 0 }, 0.04},
	"slow": {func(r *rand.Rand, _ int, _ time.Duration) (time.Duration, bool) {
		return logNormal(r, 320*ms, 0.02), false
	}, 0.04},
	"hung": {func(*rand.Rand, int, time.Duration) (time.Duration, bool) { return never, false }, 0.02},
}

// sickDuring makes the first n instances sick for a span of time.
func sickDuring(n int, from, to time.Duration, sick behaviour) behaviour {
	return func(r *rand.Rand, instance int, now time.Duration) (time.Duration, bool) {
		if instance < n && from <= now && now < to {
			return sick(r, instance, now)
		}
		return sound(r, instance, now)
	}
}

// The bounds count requests, so they hold for a slow caller too.
func TestOutlierBound(t *testing.T) {
	for name, sickness := range sicknesses {
		for _, rate := range []float64{0.3, 50} {
			requests := func(n float64) time.Duration { return time.Duration(n / rate * float64(time.Second)) }
			var shares []float64
			for seed := range uint64(40) {
				// The sickness begins with the caller, or later. Some clients give up, and some never do.
				from := requests(float64(seed % 2 * 300))
				healed := from + requests(750)
				s := simulation{weights: equalWeights(3), rate: rate, timeout: time.Duration(seed/2%2) * 2 * time.Second, behave: sickDuring(1, from, healed, sickness.behave)}.
					run(seed, healed+requests(1900))
				shares = append(shares, s.share(from, healed, suffered))
				if back := s.share(healed+requests(1500), never, wentTo(0)); back < 0.24 {
					t.Errorf("%s at %v a second, seed %d: its share is %.2f after it has healed", name, rate, seed, back)
				}
			}
			slices.Sort(shares)
			t.Logf("%s at %v a second: %.1f%% suffer, at worst %.1f%%", name, rate, 100*shares[len(shares)/2], 100*slices.Max(shares))
			if slices.Max(shares) >= sickness.bound {
				t.Errorf("%s at %v a second: the bound is %v%%", name, rate, 100*sickness.bound)
			}
		}
	}
}

func TestOutliersInLargeFleets(t *testing.T) {
	for name, sickness := range sicknesses {
		for _, c := range []struct {
			instances, sick, callers int
			rate                     float64
		}{{2, 1, 1, 2000}, {20, 4, 200, 3000}, {500, 25, 1, 3000}} {
			length := time.Duration(max(10, c.callers/5)) * time.Second
			from := time.Duration(0)
			if name == "slow" && c.instances == 2 {
				from = time.Second // of two, the one that has always been slower may be the sound one
			}
			s := simulation{weights: equalWeights(c.instances), callers: c.callers, rate: c.rate, timeout: time.Second, behave: sickDuring(c.sick, from, never, sickness.behave)}.run(1, length)
			got := s.share(length*3/4, never, func(r loggedRequest) bool { return r.instance < c.sick }) * float64(c.instances) / float64(c.sick)
			t.Logf("%s, %+v: the sick keep %.0f%% of their share", name, c, 100*got)
			if got > 0.5 {
				t.Errorf("%s, %+v: that is too much", name, c)
			}
		}
	}
}

func TestWorkersOutlastAHungInstance(t *testing.T) {
	for seed := range uint64(20) {
		s := simulation{weights: equalWeights(3), workers: 8, behave: sickDuring(1, time.Second, never, sicknesses["hung"].behave)}.run(seed, 4*time.Second)
		if stuck := s.share(0, never, suffered) * float64(len(s.log)); stuck > 7.5 {
			t.Errorf("seed %d: all 8 workers are stuck", seed)
		}
	}
}

func TestAtMostHalfAreOutliers(t *testing.T) {
	// The sound instance has so much of the traffic that each of the others is clearly worse.
	s := simulation{weights: []int64{1, 1, 1, 1, 100}, rate: 500, behave: sickDuring(4, 0, never, sicknesses["failing"].behave)}.run(1, 30*time.Second)
	if s.mostOut != 2 {
		t.Errorf("%d of 5 were outliers at once", s.mostOut)
	}
}

var soundFleets = map[string]behaviour{
	"plain": sound,
	"heavy tail": func(r *rand.Rand, _ int, _ time.Duration) (time.Duration, bool) {
		return logNormal(r, 20*ms, 1.5), false
	},
	"rare errors": func(r *rand.Rand, _ int, _ time.Duration) (time.Duration, bool) {
		return logNormal(r, 4*ms, 0.5), r.IntN(40) == 0
	},
	"a failing and a slow path": func(r *rand.Rand, _ int, _ time.Duration) (time.Duration, bool) {
		path := r.IntN(5)
		return logNormal(r, map[bool]time.Duration{false: 4 * ms, true: 500 * ms}[path == 0], 0.3), path == 1
	},
	"long polls": func(r *rand.Rand, _ int, _ time.Duration) (time.Duration, bool) {
		return map[bool]time.Duration{false: logNormal(r, 4*ms, 0.3), true: 30 * time.Second}[r.IntN(3) == 0], false
	},
	"a dependency that comes and goes": func(r *rand.Rand, _ int, now time.Duration) (time.Duration, bool) {
		phase := now / time.Second % 6
		return logNormal(r, map[bool]time.Duration{false: 4 * ms, true: 400 * ms}[phase == 2], 0.3), phase == 4
	},
	"another data centre": func(r *rand.Rand, instance int, _ time.Duration) (time.Duration, bool) {
		return logNormal(r, 2*ms, 0.3) + time.Duration(instance%2)*40*ms, false
	},
}

func TestSoundFleetIsLeftAlone(t *testing.T) {
	const requests = 12_000
	for name, behave := range soundFleets {
		for _, s := range []simulation{
			{weights: equalWeights(2), rate: 0.3},
			{weights: []int64{100, 100, 200}, rate: 50},
			{weights: []int64{95, 5}, rate: 50},
			{weights: []int64{300, 100, 100, 20}, rate: 3000},
			{weights: equalWeights(20), callers: 200, rate: 1000},
			{weights: equalWeights(500), rate: 3000},
		} {
			s.behave = behave
			got := s.run(1, time.Duration(requests/s.rate*float64(time.Second)))
			var total int64
			for _, weight := range s.weights {
				total += weight
			}
			label := fmt.Sprintf("%s, %d instances at %v a second", name, len(s.weights), s.rate)
			for i, weight := range s.weights[:min(4, len(s.weights))] {
				want := float64(weight) / float64(total)
				if share := got.share(0, never, wentTo(i)); math.Abs(share-want) > 4*math.Sqrt(want*(1-want)/requests)+0.02*want {
					t.Errorf("%s: instance %d got %.3f, want %.3f", label, i, share, want)
				}
			}
			if got.verdicts > 1 {
				t.Errorf("%s: %d verdicts", label, got.verdicts)
			}
		}
	}
}

func TestQuickErrorsDoNotMakeASoundInstanceLookSlow(t *testing.T) {
	for _, refusing := range []bool{false, true} {
		s := simulation{weights: equalWeights(4), rate: 50, refusing: refusing, behave: func(r *rand.Rand, instance int, _ time.Duration) (time.Duration, bool) {
			return map[bool]time.Duration{false: logNormal(r, 150*ms, 0.2), true: ms}[instance < 2], instance < 2
		}}.run(1, time.Minute)
		if failed := s.share(0, never, func(r loggedRequest) bool { return r.failed }); failed > 0.55 {
			t.Errorf("%.2f of the requests went to the broken half", failed)
		}
	}
}

func TestHungInstanceIsFoundAmongPeersThatAnswerOnly4xx(t *testing.T) {
	s := simulation{weights: equalWeights(3), rate: 50, refusing: true, behave: func(_ *rand.Rand, instance int, _ time.Duration) (time.Duration, bool) {
		return map[bool]time.Duration{false: 4 * ms, true: never}[instance == 0], true
	}}.run(1, 15*time.Second)
	if share := s.share(0, never, wentTo(0)); share >= 0.02 {
		t.Errorf("it got %.3f of the requests", share)
	}
}

func TestProbesThatHangBecomeRare(t *testing.T) {
	s := simulation{weights: equalWeights(3), rate: 50, behave: sickDuring(1, 0, never, sicknesses["hung"].behave)}.run(1, 10*time.Minute)
	if stuck := s.share(0, never, suffered) * float64(len(s.log)); stuck > 10.5 {
		t.Errorf("%.0f requests are stuck after ten minutes", stuck)
	}
}

func TestWarmingInstanceMayBeSlow(t *testing.T) {
	s := simulation{weights: []int64{10, 100, 100}, rate: 50, warming: true, behave: sickDuring(1, 0, never, sicknesses["slow"].behave)}.run(1, time.Minute)
	if share := s.share(0, never, wentTo(0)); share < 0.035 {
		t.Errorf("it got %.3f of the requests, and its weight is 0.048", share)
	}
}

// Near and beyond capacity, queues make instances slow by turns. Passing over them by turns
// would move the whole load from one to the next.
func TestOverloadDoesNotOscillate(t *testing.T) {
	const instances, capacity, work = 4, 4, 20 * ms
	for _, load := range []float64{0.8, 0.95, 1.25} {
		for _, callers := range []int{1, 20} {
			s := simulation{
				weights: equalWeights(instances), callers: callers, rate: load * instances * capacity / work.Seconds(), capacity: capacity, timeout: 10 * time.Second,
				behave: func(r *rand.Rand, _ int, _ time.Duration) (time.Duration, bool) {
					return time.Duration(r.ExpFloat64() * float64(work)), false
				},
			}.run(1, 30*time.Second)
			most := 0.0
			for second := range time.Duration(30) {
				for i := range instances {
					most = max(most, s.share(second*time.Second, (second+1)*time.Second, wentTo(i)))
				}
			}
			t.Logf("load %v, %d callers: %d verdicts, and at most %.2f of a second's requests to one instance", load, callers, s.verdicts, most)
			if most > 0.36 {
				t.Errorf("load %v, %d callers: that is herding", load, callers)
			}
		}
	}
}

func TestSoundFleetCostsNoAllocation(t *testing.T) {
	set := (&simulation{weights: equalWeights(3), rand: rand.New(rand.NewPCG(1, 1))}).newCaller()
	now := epoch
	if n := testing.AllocsPerRun(1000, func() {
		try := set.Begin(set.members[set.Draw(now, Request{})].Instance, now, Request{}, true, time.Second)
		now = now.Add(ms)
		try.End(now, Answered)
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

// An instance that answers at once may be sending an error page.
func TestQuickInstancesDoNotTakeASoundOnesShare(t *testing.T) {
	for _, c := range []struct {
		instances, quick int
		from             time.Duration
	}{{2, 1, 0}, {4, 2, 0}, {2, 1, 20 * time.Second}, {3, 2, 20 * time.Second}} {
		for _, s := range []simulation{{rate: 5}, {rate: 500}, {workers: 1}, {workers: 16}} {
			s.weights = equalWeights(c.instances)
			s.behave = func(r *rand.Rand, instance int, now time.Duration) (time.Duration, bool) {
				return map[bool]time.Duration{false: logNormal(r, 150*ms, 0.2), true: ms}[instance < c.quick && now >= c.from], false
			}
			got := s.run(1, c.from+2*time.Minute)
			want := float64(c.quick) / float64(c.instances)
			if share := got.share(c.from, never, func(r loggedRequest) bool { return r.instance < c.quick }); share > want+0.05 || got.verdicts > 0 {
				t.Errorf("%+v, rate %v, %d workers: the quick ones got %.2f, after %d verdicts", c, s.rate, s.workers, share, got.verdicts)
			}
		}
	}
}

// These are the requests of the fault test of the promise Fair. Chance alone gives a verdict about
// once in a million tries, and each caller makes 750.
func TestNewCallerIsFair(t *testing.T) {
	unfair := 0
	for seed := range uint64(*worlds) {
		s := simulation{weights: []int64{100, 100, 200}, rate: 250, behave: soundFleets["a failing and a slow path"]}.run(seed, 3*time.Second)
		unfair += s.verdicts
	}
	t.Logf("%d of %d callers passed over a sound instance", unfair, *worlds)
	if unfair > 1+*worlds/2000 {
		t.Error("that is too many")
	}
}

func TestInstanceThatLacksPathsLosesItsShare(t *testing.T) {
	for _, instances := range []int{2, 3, 6} {
		for _, lacking := range []float64{1, 0.5} {
			s := simulation{weights: equalWeights(instances), rate: 50, notFound: true, behave: func(r *rand.Rand, instance int, _ time.Duration) (time.Duration, bool) {
				return 4 * ms, instance == 0 && r.Float64() < lacking
			}}.run(1, 30*time.Second)
			if share := s.share(0, never, suffered); share > 0.04 {
				t.Errorf("one of %d lacks %v of the paths: %.3f of the requests got 404", instances, lacking, share)
			}
		}
	}
}

// A job or an upload may exist only on the instance that made it.
func TestPathThatOneInstanceHasMovesNoTraffic(t *testing.T) {
	s := simulation{weights: equalWeights(3), rate: 50, notFound: true, behave: func(_ *rand.Rand, instance int, _ time.Duration) (time.Duration, bool) {
		return 4 * ms, instance > 0
	}}.run(1, time.Minute)
	if s.verdicts > 0 {
		t.Errorf("%d verdicts", s.verdicts)
	}
}

// A broken instance is often a little slower too, where it works at all.
func TestSlowerInstanceThatHasAlwaysFailedLosesItsShare(t *testing.T) {
	for instances, failing := range map[int]float64{2: 0.95, 4: 0.5} {
		s := simulation{weights: equalWeights(instances), rate: 50, behave: func(r *rand.Rand, instance int, now time.Duration) (time.Duration, bool) {
			if instance > 0 {
				return 2 * ms, false
			}
			return 20 * ms, now > 200*ms && r.Float64() < failing
		}}.run(1, time.Minute)
		if share := s.share(0, never, suffered); share > 0.04 {
			t.Errorf("one of %d fails %v of its requests: %.3f of all failed", instances, failing, share)
		}
	}
}
