package coordinate

import (
	"errors"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// fullPipe returns the path of a named pipe that is full, and that nobody reads.
func fullPipe(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "log")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	fd, err := syscall.Open(path, syscall.O_RDWR|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	for err == nil {
		_, err = syscall.Write(fd, make([]byte, 512))
	}
	if !errors.Is(err, syscall.EAGAIN) {
		t.Fatal(err)
	}
	t.Cleanup(func() { syscall.Close(fd) })
	return path
}

func TestStandardErrorThatNobodyReadsStopsNothing(t *testing.T) {
	for _, recipe := range []string{"lock", "elect"} {
		t.Run(recipe, func(t *testing.T) {
			zk := ownChroot(t)
			holder := rig.NewProcess(t, "sh", "-c", `exec "$@" 2>"$0"`, fullPipe(t),
				rig.Binary(t), recipe, "--zk", zk, "/l", "--", "sh", "-c", `[ -e "$0" ] && exit 7; : > "$0"; echo up; exec sleep 600`, filepath.Join(t.TempDir(), "ran"))
			holder.Start()
			holder.AwaitOutput("up")
			zktest.Observe(t, zk).Remove("/l")
			zktest.Eventually(t, "it has exited", func() bool { return !holder.Running() })
			// elect leads again, and its command then exits by itself.
			if status, want := holder.Wait(), map[string]int{"lock": 125, "elect": 7}[recipe]; status != want {
				t.Errorf("exit status %d, want %d", status, want)
			}
		})
	}
}
