package tcpprobe

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// withholdAck delays the last packet of the handshake by 200 ms, and makes Close send
// a reset. The server's kernel gets the reset first, and discards the half-open
// connection. Where a sandbox refuses an option, the probe still gives the right result.
func withholdAck(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		if unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0) == nil {
			_ = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
		}
	})
}
