//go:build faults

package faults

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// reloadable is a sidecar whose settings are different in each round.
type reloadable struct {
	*rig.Sidecar
	t        *testing.T
	file     string
	settings func(round int) string
}

func startReloadable(t *testing.T, zk string, settings func(round int) string) reloadable {
	file := rig.TempFile(t, "sidecar.yaml", settings(0))
	return reloadable{rig.StartSidecar(t, zk, "--config", file), t, file, settings}
}

func (s reloadable) reload(round int) {
	s.t.Helper()
	if err := os.WriteFile(s.file, []byte(s.settings(round)), 0o600); err != nil {
		s.t.Fatal(err)
	}
	if result := s.Command("reload"); result.Status != 0 {
		s.t.Fatalf("reload: %+v", result)
	}
}

// descriptors is zero outside Linux.
func (s reloadable) descriptors() int {
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.Status().PID))
	return len(entries)
}

// watchForGaps fails the test if a directory is ever seen empty.
func watchForGaps(t *testing.T, o *zktest.Observer, dir string) {
	watchCount(t, o, dir, func(nodes int) bool { return nodes > 0 })
}

// watchCount fails the test if a directory is ever unreadable, or has a number of nodes that is not allowed.
func watchCount(t *testing.T, o *zktest.Observer, dir string, allowed func(nodes int) bool) {
	ctx, done := t.Context(), make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			children, _, changed, err := o.Conn.ChildrenW(o.Chroot + dir)
			if err != nil || !allowed(len(children)) {
				t.Errorf("%s has %v: %v", dir, children, err)
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
}

func TestSeamless(t *testing.T) {
	const rounds = 20
	t.Parallel()
	zk := zktest.Start(t, zktest.Options{}).ConnectString()
	b, redis, spare := startBackends(t), zktest.Addr(t), []string{zktest.Addr(t), zktest.Addr(t)}
	provider := startReloadable(t, zk, func(round int) string { return fmt.Sprintf("weight: %d\n%s", 100+round, b.services) })
	caller := startReloadable(t, zk, func(round int) string {
		return fmt.Sprintf("upstream: [cache=tcp://%s, orders=%s]\nwatch: stock\ndomain: [zk.local, round%d]\ndns-ttl: %ds\nconnect-timeout: %ds",
			redis, spare[round%2], round, round, 5+round)
	})
	provider.AwaitPhase(api.Registered)
	o, marks := zktest.Observe(t, zk), map[string]int32{}
	marksEver := func(name string) int32 {
		_, stat, _ := o.Conn.Exists(registry.DefaultLayout.Marks(name))
		return stat.Cversion
	}
	for _, name := range []string{"orders", "stock", "cache"} {
		zktest.Eventually(t, name+" is known", func() bool { return len(caller.Instances(name)) == 1 })
		watchForGaps(t, o, "/dubbo/"+name+"/providers")
		marks[name] = marksEver(name)
	}
	watchForGaps(t, o, "/services/orders")
	sidecars := []reloadable{caller, provider}
	atRest := []int{caller.descriptors(), provider.descriptors()}

	load := startTraffic(t, b, caller.Sidecar, redis)
	var replaced []int
	for round := 1; round <= rounds; round++ {
		for _, s := range sidecars {
			load.awaitProgress()
			s.reload(round)
			load.awaitProgress()
			replaced = append(replaced, s.Upgrade())
		}
	}
	load.awaitProgress()
	if !slices.Contains(caller.Status().Draining, replaced[0]) {
		t.Error("the first process does not hold the connections that have lasted")
	}
	load.stop()
	for name, count := range load.counts {
		t.Logf("%s: %d exchanges", name, count.Load())
	}
	if answered := load.counts[http.MethodPost].Load() + load.counts[http.MethodPost+" kept alive"].Load(); answered != b.posts.Load() {
		t.Errorf("%d POSTs were answered, and %d arrived", answered, b.posts.Load())
	}
	for name, before := range marks {
		if marksEver(name) != before {
			t.Errorf("%s has had a mark", name)
		}
	}

	// One more process each, which has no pooled connections, and then only reloads.
	for _, s := range sidecars {
		replaced = append(replaced, s.Upgrade())
		for round := range 6 {
			s.reload(round)
		}
	}
	rig.AwaitExit(t, replaced...)
	for i, s := range sidecars {
		if runtime.GOOS == "linux" {
			zktest.Eventually(t, fmt.Sprintf("there are %d descriptors again", atRest[i]), func() bool { return s.descriptors() <= atRest[i] })
		}
		t.Logf("%d descriptors before, and %d after", atRest[i], s.descriptors())
	}
	if nodes := o.Children(providers); len(nodes) != 1 || len(o.Children("/services/orders")) != 1 {
		t.Errorf("the nodes are %v", nodes)
	}
}
