package sidecar

import (
	"net"
	"os"
)

// notifySystemd sends a state to the service manager, for units of Type=notify.
// If that fails, systemd reports the timeout.
func notifySystemd(state string) {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return
	}
	if conn, err := net.Dial("unixgram", socket); err == nil {
		defer conn.Close()
		_, _ = conn.Write([]byte(state))
	}
}
