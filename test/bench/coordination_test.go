//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// Curator has no recipe for IDs, so its users take them from a counter.
func TestCoordination(t *testing.T) {
	const uses, javaWarmUps = 500, 10
	addr, chroot := zktest.Shared(t)
	ourRelay, javaRelay := zktest.NewRelay(t, addr), zktest.NewRelay(t, addr)
	s := rig.StartSidecar(t, ourRelay.Addr+chroot)
	java := startLinePeer(t, append(javaCommand(t, "Coordinator"), javaRelay.Addr+chroot)...)
	call := func(method, path string) string {
		status, body := rig.Fetch(t, method, "http://"+s.Admin+path)
		if status != http.StatusOK && status != http.StatusNoContent {
			t.Errorf("%s %s: %d %s", method, path, status, body)
		}
		return body
	}
	// measure gives the CPU time, the requests and the elapsed time for one use.
	measure := func(pid int, relay *zktest.Relay, work func()) []string {
		cpu, requests, began := workTime(t, pid), requestsThrough(relay), time.Now()
		work()
		elapsed := time.Since(began)
		return []string{micros((workTime(t, pid) - cpu) / uses), figures(float64(requestsThrough(relay)-requests) / uses), micros(elapsed / uses)}
	}

	warmUps := map[string]int{}
	rows := [][]string{{"Use", "Callers", "Our CPU, µs", "Requests", "Time, µs", "Curator's CPU, µs", "Requests", "Time, µs"}}
	for _, c := range []struct {
		name, recipe string
		use          func()
	}{
		{"Take and release a lock", "lock", func() {
			var lease api.Lease
			if err := json.Unmarshal([]byte(call(http.MethodPost, "/v1/locks/a?wait=1m")), &lease); err != nil {
				t.Error(err)
			}
			call(http.MethodDelete, "/v1/locks/a?lease="+lease.ID)
		}},
		{"Add to a counter", "counter", func() { call(http.MethodPost, "/v1/counters/a") }},
		{"Get an ID", "counter", func() { call(http.MethodPost, "/v1/ids/a") }},
	} {
		curator := func(callers int) {
			java.send(c.recipe, "/"+c.recipe, callers, uses/callers)
			java.await("done")
		}
		for ; warmUps[c.recipe] < javaWarmUps; warmUps[c.recipe]++ {
			curator(1)
		}
		c.use()
		for _, callers := range []int{1, 10} {
			ours := measure(s.PID(), ourRelay, func() {
				var running sync.WaitGroup
				for range callers {
					running.Go(func() {
						for range uses / callers {
							c.use()
						}
					})
				}
				running.Wait()
			})
			theirs := measure(java.PID(), javaRelay, func() { curator(callers) })
			rows = append(rows, slices.Concat([]string{c.name, strconv.Itoa(callers)}, ours, theirs))
		}
	}
	if got, want := call(http.MethodGet, "/v1/counters/a"), fmt.Sprint(2*uses+1); !strings.Contains(got, want) {
		t.Errorf("the counter is %s, want %s", got, want)
	}
	printTable("Through the local API, beside Curator in the caller's own process", rows)
}

// requestsThrough counts the requests that have passed a relay, pings aside.
func requestsThrough(relay *zktest.Relay) (requests int) {
	for op, count := range relay.Traffic().Requests {
		if op != zktest.OpPing {
			requests += count
		}
	}
	return requests
}
