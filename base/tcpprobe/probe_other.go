//go:build !linux

package tcpprobe

import "syscall"

// withholdAck does nothing, since only Linux lets a client delay the end of the handshake.
func withholdAck(_, _ string, _ syscall.RawConn) error { return nil }
