//go:build interop && bench

package interop

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// benchOrder is the argument that OrdersCaller.java sends.
const benchOrder = `[{"id":4294967297,"customer":"Zhang San","total":"19.90","state":"OPEN","lines":[{"item":"tea","count":2,"weight":0.25}]}]`

// TestCostOfAJSONCall is here, and not in test/bench, because Dubbo needs this suite's network namespace.
func TestCostOfAJSONCall(t *testing.T) {
	const callers, callsEach, javaWarmUps, turns = 16, 500, 10, 5
	zk := zktest.Start(t, zktest.Options{}).ConnectString()
	sidecar := rig.StartSidecar(t, zk)
	// The other tests' JVMs start quickly. These get the optimizing compiler.
	t.Setenv("_JAVA_OPTIONS", "-XX:TieredStopAtLevel=4")
	awaitReady(ordersProvider(t, zk, "dubbo3", "dubbo", "orders", byInterface).javaPeer)
	java := (&fleet{t: t, module: "dubbo3", zk: zk}).start("OrdersCaller", "caller", nil)
	awaitReady(java)
	c := jsonCaller("http://" + sidecar.Proxy + "/" + orders)
	zktest.Eventually(t, "the provider answers", func() bool { return c.call("save", benchOrder, "").status == http.StatusOK })

	// measure returns the CPU time of a call in each turn, sorted.
	measure := func(pid, warmUps int, turn func()) (micros []float64) {
		for range warmUps + turns {
			micros = append(micros, cpuMicros(t, pid, turn)/callers/callsEach)
		}
		return slices.Sorted(slices.Values(micros[warmUps:]))
	}
	theirs := measure(java.child.PID(), javaWarmUps, func() { java.ask("%d %d", callers, callsEach) })
	ours := measure(sidecar.PID(), 1, func() { c.saveMany(t, callers, callsEach) })

	fmt.Print("\n**A generic call over `dubbo://`**\n\n| Caller | CPU per call, µs | Range | CPU ÷ ours |\n|---|--:|--:|--:|\n")
	for i, micros := range [][]float64{ours, theirs} {
		name, median := []string{"zksidecar, from HTTP and JSON", "Java consumer, Dubbo 3.3.6"}[i], micros[turns/2]
		fmt.Printf("| %s | %.1f | %.1f–%.1f | %.2f |\n", name, median, micros[0], micros[turns-1], median/ours[turns/2])
	}
}

func (c jsonCaller) saveMany(t *testing.T, callers, callsEach int) {
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for range callsEach {
				if got := c.call("save", benchOrder, ""); got.status != http.StatusOK {
					t.Errorf("got %v", got)
					return
				}
			}
		})
	}
	running.Wait()
}

// cpuMicros is the user and system time that a process takes during work.
func cpuMicros(t *testing.T, pid int, work func()) float64 {
	clock := int32(^pid<<3 | 2) // as clock_getcpuclockid(3) makes it
	var before, after unix.Timespec
	must(t, unix.ClockGettime(clock, &before))
	work()
	must(t, unix.ClockGettime(clock, &after))
	return float64(after.Nano()-before.Nano()) / float64(time.Microsecond)
}
