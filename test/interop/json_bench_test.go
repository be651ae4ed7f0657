//go:build interop && bench

package interop

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// benchOrder is the argument that OrdersCaller.java sends.
func benchOrder(lines int, item string) string {
	all := slices.Repeat([]string{`{"item":"` + item + `","count":2,"weight":0.25}`}, lines)
	return `[{"id":4294967297,"customer":"Zhang San","total":"19.90","state":"OPEN","lines":[` + strings.Join(all, ",") + `]}]`
}

// TestCostOfAJSONCall is here, and not in test/bench, because Dubbo needs this suite's network namespace.
func TestCostOfAJSONCall(t *testing.T) {
	const turns = 5
	zk := zktest.Start(t, zktest.Options{}).ConnectString()
	sidecar := rig.StartSidecar(t, zk)
	// The other tests' JVMs start quickly. These get the optimizing compiler.
	t.Setenv("_JAVA_OPTIONS", "-XX:TieredStopAtLevel=4 -Xmx1g")
	awaitReady(ordersProvider(t, zk, "dubbo3", "dubbo", "orders", byInterface).javaPeer)
	java := (&fleet{t: t, module: "dubbo3", zk: zk}).start("OrdersCaller", "caller", nil)
	awaitReady(java)
	c := jsonCaller("http://" + sidecar.Proxy + "/" + orders)
	zktest.Eventually(t, "the provider answers", func() bool { return c.call("save", benchOrder(1, "tea"), "").status == http.StatusOK })

	table := "\n**A generic call over `dubbo://`**\n\n" +
		"| JSON, bytes | Our CPU per call, µs | Range | A Java consumer's, Dubbo 3.3.6 | Range | Java ÷ ours |\n|---|--:|--:|--:|--:|--:|\n"
	long := strings.Repeat("tea.", 25)
	for _, size := range []struct {
		lines                           int
		item                            string
		callers, callsEach, javaWarmUps int
	}{{1, "tea", 16, 500, 10}, {3700, long, 2, 20, 3}, {37_000, long, 2, 2, 1}} {
		// measure returns the CPU time of a call in each turn, sorted.
		measure := func(pid, warmUps int, turn func()) (micros []float64) {
			for range warmUps + turns {
				micros = append(micros, cpuMicros(t, pid, turn)/float64(size.callers*size.callsEach))
			}
			return slices.Sorted(slices.Values(micros[warmUps:]))
		}
		order := benchOrder(size.lines, size.item)
		spread := func(micros []float64) string {
			return fmt.Sprintf("%.0f | %.0f–%.0f", micros[turns/2], micros[0], micros[turns-1])
		}
		t.Run(fmt.Sprint(size.lines, "_lines"), func(t *testing.T) {
			theirs := measure(java.child.PID(), size.javaWarmUps, func() { java.ask("%d %d %d %s", size.callers, size.callsEach, size.lines, size.item) })
			ours := measure(sidecar.PID(), 1, func() { c.saveMany(t, order, size.callers, size.callsEach) })
			table += fmt.Sprintf("| %d | %s | %s | %.2f |\n", len(order), spread(ours), spread(theirs), theirs[turns/2]/ours[turns/2])
		})
	}
	fmt.Print(table)
}

func (c jsonCaller) saveMany(t *testing.T, order string, callers, callsEach int) {
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for range callsEach {
				if got := c.call("save", order, ""); got.status != http.StatusOK {
					t.Errorf("got %d %.200s", got.status, got.body)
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
