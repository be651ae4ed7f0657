package listen

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// bindBeside opens a port, also if it overlaps one that is about to be closed, as
// 0.0.0.0:80 does 127.0.0.1:80. That takes SO_REUSEPORT on both. It is set only for the
// moment, since it would let a second sidecar share the port unnoticed.
func bindBeside(port Port, leaving []Socket) (Socket, error) {
	overlaps := false
	for _, old := range leaving {
		if number := port.Addr.Port(); number != 0 && number == old.Port.Addr.Port() {
			overlaps = true
			old.allowReuse(1)
			defer old.allowReuse(0)
		}
	}
	opened, err := bind(port, overlaps)
	// The system picks a port for one protocol, and the other's may be taken.
	for tries := 20; tries > 0 && port.Addr.Port() == 0 && errors.Is(err, syscall.EADDRINUSE); tries-- {
		opened, err = bind(port, overlaps)
	}
	if overlaps {
		opened.allowReuse(0)
	}
	return opened, err
}

func (s Socket) allowReuse(value int) {
	for _, fd := range s.FDs {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, value) // a failure shows when binding
	}
}

func bind(port Port, reuse bool) (Socket, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // on by default, and only a cost on a local network
	if reuse {
		config.Control = func(_, _ string, raw syscall.RawConn) error {
			return raw.Control(func(fd uintptr) { Socket{FDs: []int{int(fd)}}.allowReuse(1) })
		}
	}
	host, family := port.Addr.Addr().Unmap(), ""
	if port.UDP && host.Is4() {
		family = "4" // or Go would read 0.0.0.0 as both families, and DNS could not tell where it was asked
	}
	listener, err := config.Listen(context.Background(), "tcp"+family, netip.AddrPortFrom(host, port.Addr.Port()).String())
	if err != nil {
		return Socket{}, err
	}
	defer listener.Close()
	conns := []syscall.Conn{listener.(*net.TCPListener)}
	if port.UDP {
		bound := netip.AddrPortFrom(host, listener.Addr().(*net.TCPAddr).AddrPort().Port())
		udp, err := config.ListenPacket(context.Background(), "udp"+family, bound.String())
		if err != nil {
			return Socket{}, err
		}
		defer udp.Close()
		conns = append(conns, udp.(*net.UDPConn))
	}
	return socketOf(port, conns)
}

func socketOf(port Port, conns []syscall.Conn) (Socket, error) {
	opened := Socket{Port: port}
	for _, conn := range conns {
		var fd int
		var err error
		raw, _ := conn.SyscallConn() // this and Control fail only if it is closed
		_ = raw.Control(func(original uintptr) { fd, err = duplicate(original) })
		if err != nil {
			opened.close()
			return Socket{}, err
		}
		opened.FDs = append(opened.FDs, fd)
	}
	return opened, nil
}

func duplicate(fd uintptr) (int, error) {
	copied, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
	return copied, os.NewSyscallError("fcntl", err)
}
