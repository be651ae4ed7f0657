package process

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const canAdopt = false

func dieWithParent(*syscall.SysProcAttr) {}

func adoptOrphans() {}

func setOwnName(string) {}

func ownProgram() (string, error) { return os.Executable() }

// readTable gives only ids and groups, which is all that is used where orphans go to init.
func readTable() (all table) {
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, p := range processes {
		if p.Proc.P_pid > 0 {
			all = append(all, entry{pid: int(p.Proc.P_pid), group: int(p.Eproc.Pgid)})
		}
	}
	return all
}
