//go:build faults

package faults

import (
	"net"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestLosslessDeploy(t *testing.T) {
	t.Parallel()
	w := newCluster(t, scaledTimers)
	for range 3 {
		w.rollingRestart()
	}
}

// TestDefaults repeats a case of most promises with no timer scaled down.
func TestDefaults(t *testing.T) {
	t.Parallel()
	w := newCluster(t, defaultTimers)
	w.rollingRestart()
	w.deadServiceLeaves()
	w.leaderKilled()
	w.everySessionExpired()
}

// rollingRestart restarts each instance, in each of the three ways of deploying.
func (w *cluster) rollingRestart() {
	w.restartWithDrain(w.instances[0])
	w.restartSidecarFirst(w.instances[1])
	w.restartSupervised()
}

func (w *cluster) restartWithDrain(in *instance) {
	began := time.Now()
	w.command(in.host, "drain")
	w.checkGone(in, began)
	in.service.Stop()
	in.service.Start()
	w.command(in.host, "resume")
	w.settled()
}

func (w *cluster) restartSidecarFirst(in *instance) {
	began := time.Now()
	in.Stop()
	w.checkGone(in, began)
	in.service.Stop()
	in.service.Start()
	in.Start()
	w.settled()
}

func (w *cluster) restartSupervised() {
	in, began := w.supervised(), time.Now()
	if status := in.Stop(); status != 0 {
		w.t.Errorf("exit status %d", status)
	}
	w.checkGone(in, began)
	in.Start()
	w.settled()
}

func (w *cluster) checkGone(in *instance, asked time.Time) {
	w.t.Helper()
	if took := time.Since(asked); took < w.drainDelay || !w.sees(in)() {
		w.t.Errorf("the stop returned after %v, with the consumer at %v", took, w.consumer.Instances("orders"))
	}
}

func TestCrash(t *testing.T) {
	t.Parallel()
	w := newCluster(t, scaledTimers)
	for i := range 6 {
		in := w.instances[i%2]
		before := len(in.service.RequestIDs())
		zktest.Eventually(t, "the target takes traffic", func() bool { return len(in.service.RequestIDs()) > before+30 })
		w.load.crash(in.service.Kill)
		zktest.Eventually(t, "it has left", w.sees(in))
		in.service.Start()
		w.settled()
	}

	// A sidecar's death also ends its supervised service, and leaves the node.
	in := w.supervised()
	w.load.crash(func() {
		in.Kill()
		zktest.Eventually(t, "the service has died too", func() bool { return !accepts(in.service.Addr) })
	})
	zktest.Eventually(t, "it has left", w.sees(in))
}

func accepts(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}
