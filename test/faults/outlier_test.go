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

// The sick instance counts what it spoils, so a busy machine's delays do not count.
func TestOutlier(t *testing.T) {
	t.Parallel()
	const requests, interval = 750, 20 * time.Millisecond
	addr, chroot := zktest.Shared(t)
	zk := zktest.Observe(t, addr+chroot)
	fleets := map[string][]*rig.FakeInstance{}
	for _, sickness := range rig.Sicknesses {
		fleets[sickness.Name] = startFakeFleet(t, zk, sickness.Name, 100, 100, 100)
	}
	caller := rig.StartSidecar(t, addr+chroot)
	for name, fleet := range fleets {
		caller.AwaitInstances(name, fleet[0].Addr, fleet[1].Addr, fleet[2].Addr)
	}
	var cases sync.WaitGroup
	defer cases.Wait()
	for _, sickness := range rig.Sicknesses {
		name, sick, url := sickness.Name, fleets[sickness.Name][0], "http://"+caller.Proxy+"/"+sickness.Name+"/"
		cases.Go(func() {
			sick.Sickness.Store(&sickness)
			failed := countFailed(rig.SendSteadily(url, requests, interval))
			bound := map[bool]float64{false: 0.02, true: 0.04}[name == "slow" || name == "half-failing"]
			suffered := max(failed, int(sick.Spoiled.Load()))
			t.Logf("%s: %d of %d requests suffered", name, suffered, requests)
			if suffered == 0 || float64(suffered) >= bound*requests {
				t.Errorf("%s: the bound is %v%%", name, 100*bound)
			}
			if name != "half-failing" && !strings.Contains(caller.Command("status").Stdout, sick.Addr+" passed over as ") {
				t.Errorf("%s: status does not name the instance", name)
			}

			sick.Sickness.Store(nil)
			for seconds := 5; ; seconds += 5 { // of requests, however long a busy machine takes to send them
				before := sick.Requests.Load()
				rig.SendSteadily(url, 250, interval)
				if share := float64(sick.Requests.Load()-before) / 250; share > 0.25 {
					t.Logf("%s: it has its share back within %d s", name, seconds)
					return
				} else if seconds > 30 {
					t.Errorf("%s: its share is %.2f more than 30 s after it has healed", name, share)
					return
				}
			}
		})
	}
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
