//go:build linux && !amd64

package socket

import (
	"syscall"
	"unsafe"
)

// socketCall is described in syscall_linux_amd64.go.
func socketCall(trap, fd uintptr, p *byte, size int, flags uintptr) int {
	n, _, errno := syscall.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(p)), uintptr(size), flags, 0, 0)
	if errno != 0 {
		return -int(errno)
	}
	return int(n)
}
