package process

import "golang.org/x/sys/unix"

// stopped reports whether a signal has stopped a child of this process.
func stopped(pid int) bool {
	const sstop = 4 // from sys/proc.h
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && info.Proc.P_stat == sstop
}
