//go:build dist

package dist

import (
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestUpgradeIsRefusedWhereTheNewProcessWouldBeEnded(t *testing.T) {
	t.Parallel()
	for want, starter := range map[string][]string{
		"is PID 1":    {zktest.NeedProgram(t, "unshare"), "--map-root-user", "--pid", "--fork", "--kill-child"},
		"Type=notify": {"sh", "-c", `unset NOTIFY_SOCKET; SYSTEMD_EXEC_PID=$$ exec "$@"`, "sh"},
	} {
		s := rig.NewSidecar(t, zktest.Addr(t))
		s.Args = append(starter, s.Args...)
		s.Start()
		if result := s.Command("upgrade"); result.Status != 1 || !strings.Contains(result.Stderr, want) {
			t.Errorf("want %q: %+v", want, result)
		}
	}
}
