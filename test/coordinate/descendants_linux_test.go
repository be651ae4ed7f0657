package coordinate

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// family starts workers outside its process group: one under timeout, an orphan that
// ignores SIGTERM, and one that forks all the time. Each holds a shared flock on "working",
// which the kernel keeps until the last has gone. The daemon does not hold it.
const family = `cd "$0"
setsid sh -c 'echo $$ >daemon; exec sleep 60' >/dev/null 2>&1 &
exec 9>working; flock -s 9
timeout 60 sh -c 'touch 1; exec sleep 60' &
(timeout 60 sh -c 'trap "" TERM; touch 2; exec sleep 60' &)
timeout 60 sh -c 'trap "" TERM; touch 3; for i in $(seq 1000); do (timeout 5 sleep 5 &); sleep 0.05; done' &
until [ -s daemon -a -e 1 -a -e 2 -a -e 3 ]; do sleep 0.02; done
echo $PPID >watchdog; echo up
until [ -e finish ]; do sleep 0.02; done`

func pidIn(t *testing.T, path string) int {
	text, err := os.ReadFile(path)
	check(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	check(t, err)
	return pid
}

func working(t *testing.T, dir string) bool {
	file, err := os.Open(filepath.Join(dir, "working"))
	check(t, err)
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil
}

func TestEveryDescendantStopsAndNoOtherProcess(t *testing.T) {
	wrappers := map[string]string{
		"lock":    "lock /l --session-timeout=4s",
		"elect":   "elect /l",
		"barrier": "barrier enter --members=1 /l",
		"run":     "run --advertise=127.0.0.1 --dns-forward=off --dns=off --proxy=off --admin=off --state-dir=off --stop-timeout=2s",
	}
	for _, name := range []string{
		"lock/SIGTERM", "lock/SIGKILL", "lock/exit", "lock/lost", "lock/paused", "lock/watchdog killed",
		"elect/SIGTERM", "barrier/SIGTERM", "barrier/SIGKILL", "run/SIGTERM", "run/SIGKILL", "run/exit",
	} {
		t.Run(name, func(t *testing.T) {
			zk, dir := ownChroot(t), t.TempDir()
			wrapper, event, _ := strings.Cut(name, "/")
			// The bystander is a child of zksidecar, as tee is in `zksidecar ... > >(tee log)`.
			withBystander := []string{"sh", "-c", `sleep 60 >/dev/null 2>&1 & echo $! >"$0/bystander"; exec "$@"`, dir, rig.Binary(t)}
			holder := rig.NewProcess(t, slices.Concat(withBystander, strings.Fields(wrappers[wrapper]), []string{"--zk", zk, "--", "sh", "-c", family, dir})...)
			holder.Start()
			holder.AwaitOutput("up\n")
			defer func() {
				for _, other := range []string{"daemon", "bystander"} {
					if pid := pidIn(t, filepath.Join(dir, other)); rig.Exited(pid) {
						t.Errorf("the %s was stopped", other)
					} else {
						check(t, syscall.Kill(pid, syscall.SIGKILL))
					}
				}
			}()
			var next *rig.Process
			if (wrapper == "lock" || wrapper == "elect") && event != "lost" {
				next = startScript(t, zk, wrapper, "flock -n "+dir+"/working true")
			}

			switch event {
			case "SIGTERM":
				holder.Stop()
			case "exit":
				check(t, os.WriteFile(filepath.Join(dir, "finish"), nil, 0o600))
				holder.Wait()
			case "lost":
				zktest.Observe(t, zk).Remove("/l")
				holder.Wait()
			case "watchdog killed":
				check(t, syscall.Kill(pidIn(t, filepath.Join(dir, "watchdog")), syscall.SIGKILL))
				holder.Wait()
			case "paused":
				holder.Signal(syscall.SIGSTOP)
				next.Wait()
			case "SIGKILL":
				holder.Signal(syscall.SIGKILL)
				zktest.Eventually(t, "the workers have gone", func() bool { return !working(t, dir) })
			}
			if working(t, dir) {
				t.Error("a worker is still running")
			}
			if next != nil && next.Wait() != 0 {
				t.Error("the next holder started while a worker was running")
			}
		})
	}
}

func TestSIGTERMReachesAWorkerThatTheScriptWaitsFor(t *testing.T) {
	holder := startScript(t, ownChroot(t), "lock", `trap : TERM; timeout 600 sh -c 'trap "exit 7" TERM; echo up; while :; do sleep 0.05; done'`)
	holder.AwaitOutput("up")
	if status := holder.Stop(); status != 7 {
		t.Errorf("exit status %d", status)
	}
}

func TestAnInnerSidecarStopsItsCommandInItsOwnWay(t *testing.T) {
	zk := ownChroot(t)
	holder := startScript(t, zk, "elect", "exec "+rig.Binary(t)+" run --zk "+zk+
		` --advertise=127.0.0.1 --dns-forward=off --dns=off --proxy=off --admin=off --state-dir=off --stop-signal=USR1 \
		-- sh -c 'trap "exit 7" USR1; echo service is up; while :; do sleep 0.05; done'`)
	holder.AwaitOutput("service is up")
	if status := holder.Stop(); status != 7 {
		t.Errorf("exit status %d", status)
	}
}

func TestTheCommandInheritsTheCallersDescriptorsAndNoOthers(t *testing.T) {
	descriptors := func(wrapper ...string) string {
		return rig.Output(t, "sh", append([]string{"-c", `"$@" sh -c 'ls /proc/$$/fd' 3</dev/null`, "sh"}, wrapper...)...)
	}
	if got, want := descriptors(rig.Binary(t), "lock", "--zk", ownChroot(t), "/l", "--"), descriptors(); got != want {
		t.Errorf("it has %q, want %q", got, want)
	}
}
