// Package sockdiag asks the kernel about the TCP sockets of this network namespace. It needs no
// privilege, and works only on Linux; see sock_diag(7).
package sockdiag

import "net/netip"

// Socket is a TCP socket of any process.
type Socket struct {
	Local      netip.Addr
	State, TOS uint8
	UID, Inode uint32
	// Cgroup is the ID of its process's group in cgroup v2. It is zero before Linux 5.8.
	Cgroup uint64
}
