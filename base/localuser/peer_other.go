//go:build !linux

package localuser

import (
	"errors"
	"net"
)

// Peer always fails, because only Linux is asked.
func Peer(net.Conn) (ID, error) { return 0, errors.ErrUnsupported }

// MarkRelayed does nothing, because Peer would not read the mark.
func MarkRelayed(*net.TCPConn) error { return nil }
