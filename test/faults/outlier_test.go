//go:build faults

package faults

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func startFakeFleet(t *testing.T, zk *zktest.Observer, service string, weights ...int) (fleet []*rig.FakeInstance) {
	for _, weight := range weights {
		in := rig.StartFakeInstance(t)
		in.Register(zk, service, fmt.Sprint("weight=", weight))
		fleet = append(fleet, in)
	}
	return fleet
}

// The sick instance counts what it spoils, so a busy machine's delays do not count. The draws are
// random, and one fleet in several hundred exceeds a bound. So the bounds are for the median of three.
func TestOutlier(t *testing.T) {
	t.Parallel()
	const fleetsOfEach = 3
	addr, chroot := zktest.Shared(t)
	zk := zktest.Observe(t, addr+chroot)
	fleets := map[string][]*rig.FakeInstance{}
	for _, sickness := range rig.Sicknesses {
		for i := range fleetsOfEach {
			name := fmt.Sprint(sickness.Name, i)
			fleets[name] = startFakeFleet(t, zk, name, 100, 100, 100)
		}
	}
	caller := rig.StartSidecar(t, addr+chroot)
	for name, fleet := range fleets {
		caller.AwaitInstances(name, fleet[0].Addr, fleet[1].Addr, fleet[2].Addr)
	}
	var cases sync.WaitGroup
	defer cases.Wait()
	for _, sickness := range rig.Sicknesses {
		cases.Go(func() {
			var suffered, unnamed, secondsToReturn [fleetsOfEach]int
			var runs sync.WaitGroup
			for i := range fleetsOfEach {
				name := fmt.Sprint(sickness.Name, i)
				sick, url := fleets[name][0], "http://"+caller.Proxy+"/"+name+"/"
				runs.Go(func() {
					sick.Sickness.Store(&sickness)
					failed := countFailed(rig.SendSteadily(url, outlierRequests, outlierInterval))
					suffered[i] = max(failed, int(sick.Spoiled.Load()))
					if sickness.Name != "half-failing" && !strings.Contains(caller.Command("status").Stdout, sick.Addr+" passed over as ") {
						unnamed[i] = 1
					}
					sick.Sickness.Store(nil)
					secondsToReturn[i] = awaitShare(url, sick)
				})
			}
			runs.Wait()
			median := func(values [fleetsOfEach]int) int { return slices.Sorted(slices.Values(values[:]))[fleetsOfEach/2] }
			t.Logf("%s: %v of %d requests suffered, and it had its share back within %v s", sickness.Name, suffered, outlierRequests, secondsToReturn)
			bound := map[bool]float64{false: 0.02, true: 0.04}[sickness.Name == "slow" || sickness.Name == "half-failing"]
			if median(suffered) == 0 || float64(median(suffered)) >= bound*outlierRequests || median(secondsToReturn) > 35 {
				t.Errorf("%s: the bounds are %v%%, and 30 s until the last 5 s begin", sickness.Name, 100*bound)
			}
			if median(unnamed) > 0 {
				t.Errorf("%s: status does not name the instance", sickness.Name)
			}
		})
	}
}

const outlierRequests, outlierInterval = 750, 20 * time.Millisecond

// awaitShare counts seconds of requests, however long a busy machine takes to send them. It gives up at 40.
func awaitShare(url string, in *rig.FakeInstance) (seconds int) {
	for seconds = 5; seconds < 40; seconds += 5 {
		before := in.Requests.Load()
		rig.SendSteadily(url, 250, outlierInterval)
		if in.Requests.Load()-before > 250/4 {
			break
		}
	}
	return seconds
}

func countFailed(times []time.Duration) int {
	return len(slices.DeleteFunc(times, func(took time.Duration) bool { return took != rig.Failed }))
}

func TestFair(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	weights := []int{100, 100, 200}
	fleet := startFakeFleet(t, zktest.Observe(t, addr+chroot), "orders", weights...)
	badPaths := rig.Sickness{Spoil: func(w http.ResponseWriter, r *http.Request, _ int64) bool {
		switch r.URL.Path {
		case "/broken":
			w.WriteHeader(http.StatusInternalServerError)
		case "/report":
			time.Sleep(500 * time.Millisecond)
		}
		return false
	}}
	for _, in := range fleet {
		in.Sickness.Store(&badPaths)
	}
	caller := rig.StartSidecar(t, addr+chroot)
	const requests = 3000
	var paths sync.WaitGroup
	for path, n := range map[string]int{"/": requests * 3 / 5, "/broken": requests / 5, "/report": requests / 5} {
		paths.Go(func() { rig.SendSteadily("http://"+caller.Proxy+"/orders"+path, n, 12*time.Second/time.Duration(n)) })
	}
	paths.Wait()
	for i, in := range fleet {
		// The margin is over five standard deviations.
		if share := float64(in.Requests.Load()) / requests; math.Abs(share-float64(weights[i])/400) > 0.05 {
			t.Errorf("weight %d got %.1f%% of the requests\n%s", weights[i], 100*share, caller.Output())
		}
	}
}
