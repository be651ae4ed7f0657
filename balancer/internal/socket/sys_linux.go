package socket

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The sockets never block, so these calls do not tell the scheduler. Telling it
// wakes its monitor thread, which on a quiet proxy costs more than the call.

// The flags of send. sendMore keeps a packet back until the next call adds to it.
const (
	sendNow  = unix.MSG_NOSIGNAL
	sendMore = sendNow | unix.MSG_MORE
)

func recv(fd uintptr, p []byte, flags uintptr) (_ int, errno syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	return int(n), errno
}

func send(fd uintptr, p []byte, flags uintptr) (_ int, errno syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	return int(n), errno
}

func shutDownWrites(fd uintptr) { _, _, _ = unix.RawSyscall(unix.SYS_SHUTDOWN, fd, unix.SHUT_WR, 0) }

func closeNow(fd int) { _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

// wakeMonitor makes a call that the scheduler is told of. Any would do.
func wakeMonitor() { _, _, _ = unix.Syscall(unix.SYS_GETPID, 0, 0, 0) }

func (c *Conn) acknowledgements() ackState {
	var state ackState
	_ = c.control(func(fd uintptr) { // a closed connection fails by itself
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			state = ackState{
				outstanding:      info.Unacked > 0 || info.Notsent_bytes > 0,
				retransmitting:   info.Retransmits > 0,
				probesUnanswered: info.Probes > 1,
				silence:          time.Duration(info.Last_ack_recv) * time.Millisecond,
			}
		}
	})
	return state
}

func limitUnsent(fd uintptr) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) // it only saves memory
}
