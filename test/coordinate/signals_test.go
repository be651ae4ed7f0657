package coordinate

import (
	"strings"
	"syscall"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func startScript(t *testing.T, zk, recipe, script string) *rig.Process {
	p := rig.NewProcess(t, rig.Binary(t), recipe, "--zk", zk, "/l", "--", "sh", "-c", script)
	p.Start()
	return p
}

func TestSignalsReachTheCommandWhichKeepsTheLockUntilItEnds(t *testing.T) {
	for _, recipe := range []string{"lock", "elect"} {
		t.Run(recipe, func(t *testing.T) {
			zk := ownChroot(t)
			observer := zktest.Observe(t, zk)
			holder := startScript(t, zk, recipe, `trap 'echo got HUP' HUP; trap 'echo got TERM' TERM; trap 'exit 9' USR1; echo up; while :; do sleep 0.05; done`)
			holder.AwaitOutput("up")
			waiter := startScript(t, zk, recipe, "echo ran")
			zktest.Eventually(t, "the waiter is in line", func() bool { return len(observer.Children("/l")) == 2 })

			holder.Signal(syscall.SIGHUP)
			holder.AwaitOutput("got HUP")
			holder.Signal(syscall.SIGTERM)
			holder.AwaitOutput("got TERM")
			if status := waiter.Stop(); status != 143 || strings.Contains(waiter.Output(), "ran") || len(observer.Children("/l")) != 1 {
				t.Errorf("the waiter exited with %d, and left %v", status, observer.Children("/l"))
			}
			holder.Signal(syscall.SIGUSR1)
			if status := holder.Wait(); status != 9 || len(observer.Children("/l")) != 0 {
				t.Errorf("the holder exited with %d, and left %v", status, observer.Children("/l"))
			}
		})
	}
}

func TestALostLockIsAFailureEvenIfTheCommandExitsCleanly(t *testing.T) {
	zk := ownChroot(t)
	holder := startScript(t, zk, "lock", `trap 'exit 0' TERM; echo up; sleep 60 & wait`)
	holder.AwaitOutput("up")
	zktest.Observe(t, zk).Remove("/l")
	if status := holder.Wait(); status != 125 || !strings.Contains(holder.Output(), "lost /l: its node was removed") {
		t.Errorf("exit status %d", status)
	}
}
