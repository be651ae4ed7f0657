package coordinate

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestTimeoutHoldsWhileZooKeeperIsOutOfReach(t *testing.T) {
	const sessionTimeout = 40 * time.Second
	for _, recipe := range []string{"lock", "barrier enter --members=2"} {
		t.Run(recipe, func(t *testing.T) {
			zk := ownChroot(t)
			observer, others := zktest.Observe(t, zk), 0
			if recipe == "lock" {
				startScript(t, zk, recipe, "echo up; sleep 60").AwaitOutput("up")
				others++
			}
			addr, chroot, _ := strings.Cut(zk, "/")
			relay := zktest.NewRelay(t, addr)
			waiter := rig.NewProcess(t, slices.Concat([]string{rig.Binary(t)}, strings.Fields(recipe),
				[]string{"--zk", relay.Addr + "/" + chroot, "--session-timeout", sessionTimeout.String(), "--timeout=5s", "/l", "--", "true"})...)
			waiter.Start()
			zktest.Eventually(t, "the waiter is in line", func() bool { return len(observer.Children("/l")) > others })
			relay.Stall()
			stalled := time.Now()
			status := waiter.Wait()
			t.Logf("it ended after %v", time.Since(stalled))
			if status != 124 || time.Since(stalled) > sessionTimeout/2 {
				t.Errorf("exit status %d: %s", status, waiter.Output())
			}
		})
	}
}
