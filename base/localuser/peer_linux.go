package localuser

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/zksidecar/zksidecar/base/sockdiag"
)

const (
	// relayedTOS is the type of service of a relayed connection: DSCP 3, which RFC 2474 keeps for
	// local use. Any user may set it, and any may read it back, so it works between processes.
	relayedTOS = 3 << 2
	// ecnBits are the bits of that field which the kernel changes by itself.
	ecnBits = 3
)

var errClosed = errors.New("the caller has already closed its connection")

// Peer gives the user who made the other end of a Unix connection, or of a TCP connection on loopback.
// Any error means that the user is unknown. Outside Linux it is errors.ErrUnsupported.
func Peer(conn net.Conn) (ID, error) {
	switch conn := conn.(type) {
	case *net.TCPConn:
		return tcpPeer(conn, sockdiag.Find)
	case *net.UnixConn:
		return unixPeer(conn)
	default:
		return 0, fmt.Errorf("a %T has no user", conn)
	}
}

// MarkRelayed makes Peer fail at the other end. Call it on a connection that will carry
// someone else's bytes, which would otherwise count as those of this process's user.
func MarkRelayed(conn *net.TCPConn) error {
	if !conn.LocalAddr().(*net.TCPAddr).IP.IsLoopback() {
		return nil
	}
	return control(conn, func(fd int) error { return unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_TOS, relayedTOS) })
}

func tcpPeer(conn *net.TCPConn, sockDiag func(local, remote netip.AddrPort) (sockdiag.Socket, error)) (ID, error) {
	theirs, ours := conn.RemoteAddr().(*net.TCPAddr).AddrPort(), conn.LocalAddr().(*net.TCPAddr).AddrPort()
	peer, err := sockDiag(theirs, ours)
	if lacksSockDiag(err) {
		peer, err = findSocketInProc(theirs, ours)
	}
	// After a reset we can still read the request, while the addresses are free for another
	// user's connection. So our end must be connected after the search.
	reset := control(conn, func(fd int) error {
		_, err := unix.Getpeername(fd)
		return err
	})
	switch {
	case reset != nil:
		return 0, errClosed
	case err != nil:
		// Not wrapped: some of the kernel's errors would count as errors.ErrUnsupported.
		return 0, errors.New("the kernel did not find its socket: " + err.Error())
	case !isOpen(peer):
		return 0, errClosed
	case peer.TOS&^ecnBits == relayedTOS:
		return 0, ErrRelayed
	default:
		return ID(peer.UID), nil
	}
}

// isOpen reports whether a process still has the socket, and it has been connected. A closed
// socket has no inode, and may show user 0. One that has only shut down its writing side is open.
func isOpen(s sockdiag.Socket) bool {
	return s.Inode != 0 && slices.Contains([]uint8{unix.BPF_TCP_ESTABLISHED, unix.BPF_TCP_FIN_WAIT1, unix.BPF_TCP_FIN_WAIT2}, s.State)
}

func unixPeer(conn *net.UnixConn) (id ID, err error) {
	err = control(conn, func(fd int) error {
		credentials, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err != nil {
			return errors.New("the kernel did not give its credentials: " + err.Error())
		}
		id = ID(credentials.Uid)
		return nil
	})
	return id, err
}

func control(conn syscall.Conn, call func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = call(int(fd)) })
	return errors.Join(err, failure)
}
