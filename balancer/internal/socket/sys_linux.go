package socket

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The sockets never block, so these calls do not tell the scheduler. Telling it
// wakes its monitor thread, which on a quiet proxy costs more than the call.

func recv(fd uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), flags, 0, 0)
	return int(n), errno
}

func send(fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}

// wakeMonitor makes a call that the scheduler is told of. Any would do.
func wakeMonitor() { _, _, _ = unix.Syscall(unix.SYS_GETPID, 0, 0, 0) }

// Unheard reports whether data has had to be sent again, and the peer's host has
// acknowledged nothing for about d. A peer that is only slow, to read or to answer, does
// not count: its kernel still acknowledges.
func (c *Conn) Unheard(d time.Duration) (unheard bool) {
	d = d * 3 / 4                        // the kernel's clock is coarse
	_ = c.raw.Control(func(fd uintptr) { // a closed connection fails by itself
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		unheard = err == nil && info.Retransmits > 0 && time.Duration(info.Last_ack_recv)*time.Millisecond >= d
	})
	return unheard
}
