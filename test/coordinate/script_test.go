// Package coordinate tests the coordination commands and routes of the built
// binary against a real ZooKeeper.
package coordinate

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestMain(m *testing.M) { rig.Main(m) }

// ownChroot gives a parallel test a connect string of its own.
func ownChroot(t *testing.T) string {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	return addr + chroot
}

func TestScripts(t *testing.T) {
	path := filepath.Dir(rig.Binary(t)) + ":" + os.Getenv("PATH")
	testscript.Run(t, testscript.Params{
		Dir:      "testdata",
		Deadline: time.Now().Add(3 * time.Minute),
		Setup: func(env *testscript.Env) error {
			addr, chroot := zktest.Shared(t)
			env.Setenv("ZKSIDECAR_ZK", addr+chroot)
			env.Setenv("NOBODY", zktest.Addr(t))
			env.Setenv("PATH", path)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": status, "await": await},
	})
}

// status is `status N ARGS...`: zksidecar must exit with N.
func status(ts *testscript.TestScript, _ bool, args []string) {
	const script = `want=$1; shift; zksidecar "$@"; got=$?; [ $got = $want ] || { echo "exit status $got"; exit 1; }`
	ts.Check(ts.Exec("sh", append([]string{"-c", script, "sh"}, args...)...))
}

// await is `await PATTERN COMMAND...`: it runs the command until its output matches.
func await(ts *testscript.TestScript, _ bool, args []string) {
	want := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if ts.Exec(args[1], args[2:]...) == nil && want.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("gave up waiting for %s", want)
}
