//go:build faults

package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

var (
	mixLength = flag.Duration("mix", 30*time.Second, "how long the random mix of faults runs")
	mixSeed   = flag.Uint64("seed", 1, "seed of the random mix")
)

func TestConverge(t *testing.T) {
	t.Parallel()
	w := newCluster(t, scaledTimers)
	w.eventLostAcrossReconnect()
	w.eventLostSilently()

	// These two are never restarted, so whatever they leak adds up.
	longRunning := []*host{w.consumer, w.instances[0].host}
	w.everySessionExpired()
	before := w.usage(longRunning)
	w.mix(rand.New(rand.NewPCG(*mixSeed, 0)))

	o := zktest.Observe(t, w.zk.ConnectString())
	for _, h := range w.hosts() {
		if got, want := h.Instances("orders"), w.listed(o); !slices.Equal(got, want) {
			t.Errorf("a snapshot has %v, and ZooKeeper %v", got, want)
		}
	}
	for i, after := range w.usage(longRunning) {
		t.Logf("before the mix %+v, after it %+v", before[i], after)
		if after.goroutines > before[i].goroutines+3 || after.descriptors > before[i].descriptors+3 || after.liveBytes > before[i].liveBytes+4<<20 {
			t.Errorf("sidecar %d has grown from %+v to %+v", i, before[i], after)
		}
	}
}

func (w *cluster) dropEvents(drop bool) {
	w.consumer.each(func(r *zktest.Relay) { r.DropEvents(drop) })
}

func (w *cluster) eventLostAcrossReconnect() {
	in := w.instances[0]
	w.dropEvents(true)
	w.command(in.host, "drain")
	w.consumer.each((*zktest.Relay).Cut)
	w.within(time.Now(), w.session, "an event lost across a reconnect was detected", w.sees(in))
	w.dropEvents(false)
	w.command(in.host, "resume")
	w.settled()
}

func (w *cluster) eventLostSilently() {
	in := w.instances[0]
	w.dropEvents(true)
	began := time.Now()
	w.command(in.host, "drain")
	w.dropEvents(false)
	w.within(began, 6*w.session, "the slow comparison caught a lost event", w.sees(in))
	w.command(in.host, "resume")
	w.within(time.Now(), w.session, "the watch worked again", w.sees())
}

// mix takes the faults in shuffled rounds, with a connection cut at a random
// moment of each, so that faults also overlap.
func (w *cluster) mix(random *rand.Rand) {
	anyInstance := func() *instance { return w.instances[random.IntN(2)] }
	faults := []struct {
		name string
		do   func()
	}{
		{"every session expires", w.everySessionExpired},
		{"one session expires", func() { w.expire(w.hosts()[random.IntN(4)]) }},
		{"a node is deleted", func() { w.nodeDeleted(anyInstance()) }},
		{"the parent is deleted", w.parentDeleted},
		{"the leader is killed", w.leaderKilled},
		{"quorum is lost", w.quorumLost},
		{"the ensemble is wiped", w.ensembleWiped},
		{"a service is killed", w.deadServiceLeaves},
		{"a service freezes", w.frozenServiceLeaves},
		{"a sidecar freezes", w.frozenSidecarLeavesAndComesBack},
		{"a deploy with a drain", func() { w.restartWithDrain(anyInstance()) }},
		{"a deploy with a stop", func() { w.restartSidecarFirst(w.instances[1]) }},
		{"a supervised deploy", w.restartSupervised},
		{"a sidecar is killed", func() {
			w.instances[1].Kill()
			w.instances[1].Start()
		}},
		{"a create's reply is lost", func() {
			in := anyInstance()
			in.relays[in.server()].LoseReply(zktest.OpCreate)
			w.nodeDeleted(in)
		}},
		{"a host is partitioned", func() {
			h := w.hosts()[random.IntN(4)]
			h.each((*zktest.Relay).Stall)
			time.Sleep(time.Duration(random.Int64N(int64(2 * w.session))))
			h.each((*zktest.Relay).Heal)
		}},
	}
	w.t.Logf("mixing for %v with -seed %d", *mixLength, *mixSeed)
	for n, end := 0, time.Now().Add(*mixLength); time.Now().Before(end) && !w.t.Failed(); n++ {
		if n%len(faults) == 0 {
			random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		}
		fault, other := faults[n%len(faults)], w.hosts()[random.IntN(4)]
		cut := time.AfterFunc(time.Duration(random.Int64N(int64(time.Second))), func() { other.each((*zktest.Relay).Cut) })
		w.t.Logf("%s %s", time.Now().Format(time.StampMilli), fault.name)
		fault.do()
		cut.Stop()
		w.repaired(time.Now(), fault.name)
	}
}

type usage struct{ goroutines, descriptors, liveBytes int }

// usage is what each sidecar uses at rest.
func (w *cluster) usage(hosts []*host) []usage {
	least := make([]usage, len(hosts))
	w.load.without(func() {
		// Pools are as large as the latest burst, so they are emptied first.
		rig.Client.CloseIdleConnections()
		for _, order := range []string{"drain", "resume"} {
			for _, in := range w.instances {
				w.command(in.host, order)
			}
		}
		w.settled()
		for i, h := range hosts {
			least[i] = w.leastUsage(h)
		}
	})
	return least
}

// leastUsage watches for a second, and until the garbage of its own scrapes has caused
// three collections. It takes two to free the buffers that a burst has left in pools.
func (w *cluster) leastUsage(h *host) usage {
	began := time.Now()
	least, first := w.usageOf(h)
	zktest.Eventually(w.t, "its garbage has been collected", func() bool {
		now, collections := w.usageOf(h)
		least = usage{min(now.goroutines, least.goroutines), min(now.descriptors, least.descriptors), min(now.liveBytes, least.liveBytes)}
		return collections >= first+3 && time.Since(began) > time.Second
	})
	return least
}

func (w *cluster) usageOf(h *host) (_ usage, collections int) {
	_, metrics := rig.Fetch(w.t, http.MethodGet, "http://"+h.Admin+"/metrics")
	value := func(name string) int {
		var v float64
		_, line, _ := strings.Cut(metrics, "\n"+name+" ")
		if _, err := fmt.Sscan(line, &v); err != nil {
			w.t.Fatalf("metric %s: %v", name, err)
		}
		return int(v)
	}
	return usage{value("go_goroutines"), value("process_open_fds"), value("go_memstats_heap_alloc_bytes")}, value("go_gc_duration_seconds_count")
}
