package process

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func dieWithParent(*syscall.SysProcAttr) {}

func adoptOrphans() {}

// processIDs lists the system's processes. It is empty if they cannot be listed.
func processIDs() (pids []int) {
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, p := range processes {
		if p.Proc.P_pid > 0 {
			pids = append(pids, int(p.Proc.P_pid))
		}
	}
	return pids
}
