package registrar

import (
	"net"
	"runtime"
)

// A sidecar that is frozen or has lost ZooKeeper cannot answer a newcomer. So it also holds an
// abstract Unix socket with the name of its node. The kernel shows that to the same network
// namespace only, and only for as long as the process lives. Only Linux has such sockets.

func socketOf(node string) string { return "@zksidecar/occupant/" + node }

// holdSocket does nothing where it cannot. The answer in ZooKeeper then decides alone.
func holdSocket(node string) (release func()) {
	if runtime.GOOS == "linux" {
		if socket, err := net.ListenPacket("unixgram", socketOf(node)); err == nil {
			return func() { socket.Close() }
		}
	}
	return func() {}
}

// livesBesideUs reports whether a node's sidecar runs in this network namespace.
func livesBesideUs(node string) bool {
	conn, err := net.Dial("unixgram", socketOf(node))
	if err == nil {
		conn.Close()
	}
	return err == nil
}
