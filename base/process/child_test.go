package process_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == process.WatchdogCommand {
		if process.RunWatchdog(os.Args[3:]) != nil {
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func shellJob(t *testing.T, script string) *process.Job {
	t.Helper()
	job, err := process.StartJob(exec.Command("sh", "-c", script))
	if err != nil {
		t.Fatal(err)
	}
	return job
}

func shell(t *testing.T, script string) *process.Child {
	t.Helper()
	child, err := process.Start(exec.Command("sh", "-c", script))
	if err != nil {
		t.Fatal(err)
	}
	return child
}

func reap(t *testing.T) {
	var reaping sync.WaitGroup
	reaping.Go(func() { process.ReapOrphans(t.Context()) })
	t.Cleanup(reaping.Wait)
}

func TestReapingLosesNoStatus(t *testing.T) {
	reap(t)
	for want := range 100 {
		if got := shell(t, "true & exit "+strconv.Itoa(want)).Wait(); got != want {
			t.Fatalf("status %d, want %d", got, want)
		}
	}
	if got := shell(t, "kill -TERM $$").Wait(); got != 143 {
		t.Errorf("status %d after SIGTERM", got)
	}
}

func TestStopKillsAGroupThatIgnoresTheSignal(t *testing.T) {
	reap(t)
	ready := filepath.Join(t.TempDir(), "ready")
	child := shellJob(t, "(trap '' TERM; touch "+ready+"; sleep 60) & wait")
	zktest.Eventually(t, "the trap is set", func() bool { _, err := os.Stat(ready); return err == nil })
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	child.Stop(ctx, syscall.SIGTERM, time.Hour)
	if ctx.Err() == nil {
		t.Error("Stop did not wait for the grandchild")
	}
	zktest.Eventually(t, "the group is gone", func() bool { return syscall.Kill(-child.PID(), 0) != nil })
}

func TestStopSignalsTheCommandOnceAndThenTheRestOfItsGroup(t *testing.T) {
	reap(t)
	for _, c := range []struct {
		onSignal  string
		restDelay time.Duration
		want      string
	}{
		{"sleep 0.3; echo command >>log; exit", time.Hour, "command\nworker\n"},
		{"echo command >>log", time.Second, "command\nworker\n"},
	} {
		dir := t.TempDir()
		child := shellJob(t, "cd "+dir+"; trap '"+c.onSignal+`' TERM
			(trap 'echo worker >>log; exit' TERM; touch ready; while :; do sleep 0.05; done) &
			while kill -0 $! 2>/dev/null; do wait; done`)
		zktest.Eventually(t, "the traps are set", func() bool { _, err := os.Stat(filepath.Join(dir, "ready")); return err == nil })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		child.Stop(ctx, syscall.SIGTERM, c.restDelay)
		cancel()
		if log, _ := os.ReadFile(filepath.Join(dir, "log")); string(log) != c.want {
			t.Errorf("with the trap %q the signals went to %q", c.onSignal, log)
		}
	}
}

func TestMissingCommandHasAShellsStatus(t *testing.T) {
	for command, want := range map[string]int{"no-such-command": 127, "/no/such/command": 127, t.TempDir(): 126} {
		if _, err := process.Start(exec.Command(command)); process.StartFailureStatus(err) != want {
			t.Errorf("%s: %v, want status %d", command, err, want)
		}
		if _, err := process.StartJob(exec.Command(command)); process.StartFailureStatus(err) != want {
			t.Errorf("%s as a job: %v, want status %d", command, err, want)
		}
	}
}
