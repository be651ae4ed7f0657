//go:build interop

package interop

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// recipes has real Curator on one side, and the built binary on the other.
type recipes struct {
	*zktest.Observer
	t    *testing.T
	zk   string
	java *javaPeer
}

func TestCuratorRecipes(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	zk := addr + chroot
	java := startJava(t, "curator", "Recipes", zk)
	awaitReady(java)
	for name, test := range map[string]func(recipes){
		"InterProcessMutex":         recipes.mutex,
		"InterProcessMutex by API":  recipes.lease,
		"InterProcessReadWriteLock": recipes.readWriteLock,
		"LeaderSelector":            recipes.selector,
		"LeaderLatch":               recipes.latch,
		"DistributedAtomicLong":     func(r recipes) { r.counter("long", "64", 1<<40) },
		"DistributedAtomicInteger":  func(r recipes) { r.counter("int", "32", -1<<30) },
		"DistributedBarrier":        recipes.barrier,
		"DistributedDoubleBarrier":  recipes.doubleBarrier,
	} {
		t.Run(name, func(t *testing.T) {
			java.t = t
			test(recipes{zktest.Observe(t, zk), t, zk, java})
		})
	}
	// It comes last, because it closes the API's locks.
	java.t = t
	recipes{zktest.Observe(t, zk), t, zk, java}.move()
}

// curator sends a request to Java, and checks the answer.
func (r recipes) curator(request, want string) {
	r.t.Helper()
	if got := r.java.ask("%s", request); got != want {
		r.t.Fatalf("Curator answers %q with %q, want %q", request, got, want)
	}
}

// ours runs a command, and checks its status and a part of its output.
func (r recipes) ours(command string, status int, output string) {
	r.t.Helper()
	got := rig.Run(r.t, append([]string{"--zk", r.zk}, strings.Fields(command)...)...)
	if got.Status != status || !strings.Contains(got.Stdout+got.Stderr, output) {
		r.t.Fatalf("%s gives %+v, want status %d and %q", command, got, status, output)
	}
}

// job is a wrapped command that prints "running", and runs until it is finished.
type job struct {
	*rig.Process
	t       *testing.T
	endFile string
}

func (r recipes) start(command string) job {
	endFile := filepath.Join(r.t.TempDir(), "end")
	args := append([]string{rig.Binary(r.t), "--zk", r.zk}, strings.Fields(command)...)
	j := job{rig.NewProcess(r.t, append(args, "--", "sh", "-c", `echo running; until [ -e "$0" ]; do sleep 0.02; done`, endFile)...), r.t, endFile}
	j.Start()
	return j
}

func (j job) finish() { must(j.t, os.WriteFile(j.endFile, nil, 0o600)) }

func (j job) succeeds() {
	j.t.Helper()
	if status := j.Wait(); status != 0 {
		j.t.Fatalf("exit status %d", status)
	}
}

func (r recipes) awaitNodes(path string, n int) {
	r.t.Helper()
	zktest.Eventually(r.t, path+" has "+strconv.Itoa(n)+" children", func() bool { return len(r.Children(path)) == n })
}

func (r recipes) mutex() {
	r.curator("mutex.acquire /mutex 0", "true")
	r.ours("lock --timeout 100ms /mutex -- true", 124, "timed out")
	ours := r.start("lock /mutex")
	r.awaitNodes("/mutex", 2)
	r.curator("mutex.release /mutex", "done")
	ours.AwaitOutput("running")
	r.curator("mutex.acquire /mutex 100", "false")

	// Java is ahead of our second waiter, and so goes first.
	r.java.send("mutex.acquire /mutex 60000")
	r.awaitNodes("/mutex", 2)
	later := r.start("lock /mutex")
	r.awaitNodes("/mutex", 3)
	ours.finish()
	if got := r.java.readLine(); got != "true" || later.Output() != "" {
		r.t.Fatalf("Curator says %s, and our waiter %q", got, later.Output())
	}
	r.curator("mutex.release /mutex", "done")
	later.finish()
	later.succeeds()
}

func (r recipes) move() {
	addr, chroot := zktest.Shared(r.t)
	r.curator("mutex.acquire /moved 0", "true")
	move := rig.NewProcess(r.t, rig.Binary(r.t), "--zk", r.zk, "--ensemble", "new="+addr+chroot, "move", "--to", "new", "/moved")
	move.Start()
	move.AwaitOutput("leaves /moved/")
	r.curator("mutex.release /moved", "done")
	move.AwaitOutput("Use these paths only in new")
	if got := r.java.ask("mutex.acquire /moved 0"); !strings.Contains(got, "NoAuth") {
		r.t.Errorf("after the move, Curator answers %q", got)
	}
}

func (r recipes) lease() {
	url := "http://" + rig.StartSidecar(r.t, r.zk).Admin + "/v1/locks/job?ttl=1m"
	r.curator("mutex.acquire /zksidecar/locks/job 0", "true")
	refused, _ := rig.Fetch(r.t, "POST", url)
	r.curator("mutex.release /zksidecar/locks/job", "done")
	if granted, _ := rig.Fetch(r.t, "POST", url); refused != 409 || granted != 200 {
		r.t.Errorf("the API answers %d while Curator holds, and then %d", refused, granted)
	}
	r.curator("mutex.acquire /zksidecar/locks/job 100", "false")
}

func (r recipes) readWriteLock() {
	r.curator("read.acquire /rw 0", "true")
	r.ours("lock /rw -- true", 1, "is a read-write lock")
}

func (r recipes) selector() {
	ours := r.start("lock --id script /selector")
	ours.AwaitOutput("running")
	r.curator("selector.start /selector java", "done")
	r.awaitNodes("/selector", 2)
	r.curator("selector.leader /selector", "script")
	ours.finish()
	ours.succeeds()
	r.ours("lock --timeout 0 /selector -- true", 124, `"java" holds`)
	r.curator("selector.close /selector", "done")
	r.ours("lock /selector -- true", 0, "")
}

func (r recipes) latch() {
	r.curator("latch.start /latch java", "done")
	r.curator("latch.await /latch 60000", "true")
	r.ours("elect /latch", 0, "java")
	r.ours("lock /latch -- true", 1, "is an election")
	ours := r.start("elect --id script /latch")
	r.awaitNodes("/latch", 2)
	if ours.Output() != "" {
		r.t.Fatal("both lead")
	}
	r.curator("latch.close /latch", "done")
	ours.AwaitOutput("running")
	r.curator("latch.start /latch java", "done")
	r.awaitNodes("/latch", 2)
	r.curator("latch.leader /latch", "script")
	r.curator("latch.await /latch 100", "false")
	ours.finish()
	r.curator("latch.await /latch 60000", "true")
}

func (r recipes) counter(kind, bits string, large int) {
	theirs, ours, start := "/java-"+kind, "/our-"+kind, strconv.Itoa(large)
	r.ours("counter add --bits "+bits+" --by "+start+" "+ours, 0, start)
	r.curator(kind+".get "+ours, start)

	// Both add at once, to a counter whose width Java chose.
	const ourAdds, theirAdds = 20, 500
	r.curator(kind+".add "+theirs+" "+start, start)
	for range ourAdds {
		for range theirAdds / ourAdds {
			r.java.send("%s.add %s 1", kind, theirs)
		}
		r.ours("counter add "+theirs, 0, "")
	}
	for range theirAdds {
		r.java.readLine()
	}
	sum := strconv.Itoa(large + ourAdds + theirAdds)
	r.curator(kind+".get "+theirs, sum)
	r.ours("counter get "+theirs, 0, sum)
}

func (r recipes) barrier() {
	r.curator("barrier.set /gate", "done")
	r.ours("barrier wait --timeout 100ms /gate", 124, "timed out")
	r.ours("barrier remove /gate", 0, "")
	r.curator("barrier.wait /gate 100", "true")

	r.ours("barrier set /gate", 0, "")
	r.curator("barrier.wait /gate 100", "false")
	waiter := rig.NewProcess(r.t, rig.Binary(r.t), "barrier", "wait", "--zk", r.zk, "/gate")
	waiter.Start()
	r.curator("barrier.remove /gate", "done")
	job{Process: waiter, t: r.t}.succeeds()
}

// doubleBarrier has several rounds, because who goes last depends on random names.
func (r recipes) doubleBarrier() {
	for round := range 8 {
		path := "/double" + strconv.Itoa(round)
		enter := "barrier enter --members 3 " + path
		first := r.start(enter)
		r.awaitNodes(path, 1)
		var second job
		if round%2 == 0 {
			r.java.send("double.enter %s 3", path)
			r.awaitNodes(path, 2)
			second = r.start(enter)
			r.java.readLine()
		} else {
			second = r.start(enter)
			r.awaitNodes(path, 2)
			if first.Output() != "" {
				r.t.Fatal("a member did not wait for Curator to enter")
			}
			r.curator("double.enter "+path+" 3", "done")
		}
		first.AwaitOutput("running")
		second.AwaitOutput("running")
		first.finish()
		second.finish()
		r.curator("barrier.wait "+path+"/ready 100", "false")
		if !first.Running() || !second.Running() {
			r.t.Fatal("a member did not wait for Curator to leave")
		}
		r.curator("double.leave "+path, "done")
		first.succeeds()
		second.succeeds()
		r.awaitNodes(path, 0)
	}
}
