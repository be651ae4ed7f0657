package coordinate

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestShortCronJobRunsOnOneOfThreeHosts(t *testing.T) {
	zk, log := ownChroot(t), filepath.Join(t.TempDir(), "runs")
	runs := func() int {
		data, _ := os.ReadFile(log) // missing until the first run
		return strings.Count(string(data), "\n")
	}
	recipe := []string{"lock", "--zk", zk, "--timeout", "0", "--min-hold", "5m", "/jobs/backup", "--", "sh", "-c", `sleep 0.1; echo ran >> "$0"; exit 7`, log}
	first := rig.NewProcess(t, slices.Concat([]string{rig.Binary(t)}, recipe)...)
	first.Start()
	zktest.Eventually(t, "the job has run", func() bool { return runs() == 1 })
	// The clocks of the other two hosts are behind, so they start after the job has ended.
	for range 2 {
		if late := rig.Run(t, recipe...); late.Status != 124 {
			t.Errorf("a later host: %+v", late)
		}
	}
	if status := first.Stop(); status != 7 || runs() != 1 || len(zktest.Observe(t, zk).Children("/jobs/backup")) != 0 {
		t.Errorf("the job ran %d times, and a signal during the hold gave status %d: %s", runs(), status, first.Output())
	}
}

func TestMinHoldEndsByItself(t *testing.T) {
	const hold = 400 * time.Millisecond
	zk, began := ownChroot(t), time.Now()
	if got := rig.Run(t, "lock", "--zk", zk, "--min-hold", hold.String(), "/l", "--", "false"); got.Status != 1 || time.Since(began) < hold {
		t.Errorf("after %v: %+v", time.Since(began), got)
	}
	if got := rig.Run(t, "lock", "--zk", zk, "--min-hold", "60", "/l", "--", "true"); got.Status != 2 || !strings.Contains(got.Stderr, "--min-hold must be a duration") {
		t.Errorf("without a unit: %+v", got)
	}
}
