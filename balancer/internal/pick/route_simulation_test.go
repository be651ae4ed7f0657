//go:build !race

package pick

import (
	"math"
	"testing"
	"time"
)

// A sick instance that is alone in the caller's zone has no peer with traffic to be compared with.
func TestOutlierBoundHoldsWithAZoneOrACanary(t *testing.T) {
	for name, sickness := range sicknesses {
		for split, instances := range map[string]string{"": "1/a/ 2/b/ 3/b/", "canary:30": "1//canary 2// 3//"} {
			rules, worst := routedSet(t, split, instances).Rules, 0.0
			for seed := range uint64(6) {
				from := time.Duration(seed%2) * 6 * time.Second
				healed := from + 15*time.Second
				s := simulation{weights: equalWeights(3), rules: rules, rate: 50, timeout: 2 * time.Second, behave: sickDuring(1, from, healed, sickness.behave)}.run(seed, healed+40*time.Second)
				worst = max(worst, s.share(from, healed, suffered))
				if back := s.share(healed+30*time.Second, never, wentTo(0)); back < 0.75*rules.Route.Share(0) {
					t.Errorf("%s in %s, seed %d: its share is %.2f after it has healed", name, instances, seed, back)
				}
			}
			t.Logf("%s in %s: at worst %.1f%% suffer", name, instances, 100*worst)
			if worst >= sickness.bound {
				t.Error("that is too many")
			}
		}
	}
}

func TestSoundFleetsKeepTheirSplitAndZone(t *testing.T) {
	for name, behave := range soundFleets {
		s := simulation{weights: equalWeights(4), rules: routedSet(t, "canary:5", "1/a/canary 2/a/ 3/a/ 4/b/").Rules, rate: 500, behave: behave}.run(1, 20*time.Second)
		canary, crossed := s.share(0, never, wentTo(0)), s.share(0, never, wentTo(3))
		mayCross := 0.01
		if name == "a dependency that comes and goes" {
			mayCross = 0.1 // each of its failures may be one of this zone alone
		}
		t.Logf("%s: %.1f%% to the canary, %.1f%% to the other zone", name, 100*canary, 100*crossed)
		if math.Abs(canary-0.05) > 0.01 || crossed > mayCross {
			t.Error("that is too far off")
		}
	}
}

func TestOutliersCanBeTurnedOff(t *testing.T) {
	for name, sickness := range sicknesses {
		s := simulation{weights: equalWeights(3), rules: Rules{NoOutliers: true}, rate: 200, behave: sickDuring(1, 0, never, sickness.behave)}.run(1, 10*time.Second)
		if share := s.share(0, never, wentTo(0)); share < 0.3 || s.verdicts > 0 {
			t.Errorf("%s: its share is %.2f, after %d verdicts", name, share, s.verdicts)
		}
	}
}
