package socket

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Listener accepts a connection with one system call, where package net makes eight.
// Only one goroutine may accept.
type Listener struct {
	file *os.File
	raw  syscall.RawConn

	// accept is bound once, and leaves its result in the fields below.
	accept  func(fd uintptr) bool
	hasRoom func() bool
	fd      uintptr
	errno   syscall.Errno
	peer    unix.RawSockaddrAny
}

// inheritedOptions are set on the listener, and Linux copies them to each connection.
// All but the last are the defaults of package net.
var inheritedOptions = []struct{ level, name, value int }{
	{unix.IPPROTO_TCP, unix.TCP_NODELAY, 1},
	{unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1},
	{unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 15},
	{unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 15},
	{unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent},
}

// NewListener takes over a listening socket.
func NewListener(tcp *net.TCPListener) (*Listener, error) {
	defer tcp.Close()
	file, err := tcp.File() // package net does not let us wait on the listener itself
	if err != nil {
		return nil, err
	}
	l := &Listener{file: file}
	l.raw, _ = file.SyscallConn() // fails only for nil
	l.accept = l.tryAccept
	_ = l.raw.Control(func(fd uintptr) { // fails only if it is closed
		for _, o := range inheritedOptions {
			err = errors.Join(err, unix.SetsockoptInt(int(fd), o.level, o.name, o.value))
		}
	})
	if err != nil {
		file.Close()
		return nil, err
	}
	return l, nil
}

// AwaitFirstBytes makes the kernel keep a new connection from Accept until its client has sent
// something, for about a second. Then the first read need not wait.
func (l *Listener) AwaitFirstBytes(on bool) {
	seconds := 0
	if on {
		seconds = 1
	}
	_ = l.raw.Control(func(fd uintptr) { // it only saves time
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, seconds)
	})
}

// Accept waits for a connection. After Close it returns net.ErrClosed. While hasRoom is
// false it returns EMFILE, and connections stay in the kernel's queue.
func (l *Listener) Accept(hasRoom func() bool) (*Conn, error) {
	l.hasRoom = hasRoom
	if l.raw.Read(l.accept) != nil {
		return nil, net.ErrClosed
	}
	if l.errno != 0 {
		return nil, callError("accept", l.errno)
	}
	c := newConn(l.peerAddress())
	c.fd = int(l.fd)
	return c, nil
}

func (l *Listener) tryAccept(fd uintptr) bool {
	if !l.hasRoom() {
		l.errno = syscall.EMFILE
		return true
	}
	for {
		size := uint32(unix.SizeofSockaddrAny)
		l.fd, _, l.errno = unix.RawSyscall6(unix.SYS_ACCEPT4, fd, uintptr(unsafe.Pointer(&l.peer)), uintptr(unsafe.Pointer(&size)),
			unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0, 0)
		if l.errno != syscall.EINTR && l.errno != syscall.ECONNABORTED {
			return l.errno != syscall.EAGAIN
		}
	}
}

func (l *Listener) peerAddress() netip.AddrPort {
	v4, v6 := (*unix.RawSockaddrInet4)(unsafe.Pointer(&l.peer)), (*unix.RawSockaddrInet6)(unsafe.Pointer(&l.peer))
	port := binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&v4.Port))[:]) // at the same place in both
	if l.peer.Addr.Family == unix.AF_INET {
		return netip.AddrPortFrom(netip.AddrFrom4(v4.Addr), port)
	}
	return netip.AddrPortFrom(netip.AddrFrom16(v6.Addr), port)
}

// Close ends a waiting Accept.
func (l *Listener) Close() error { return l.file.Close() }
