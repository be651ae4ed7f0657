// Package listen owns a sidecar's listening sockets, so that they outlive the settings
// and the process that opened them. A server gets a descriptor of its own, and may close
// it at any time. The port stays open while the Set or any server has it.
package listen

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Port is an address to listen on.
type Port struct {
	// Name is the setting that asks for it. It tells apart addresses with port 0.
	Name string         `json:"name"`
	Addr netip.AddrPort `json:"addr"`
	// UDP asks for UDP beside TCP.
	UDP bool `json:"udp"`
}

func (p Port) sameAs(other Port) bool {
	return p.Addr == other.Addr && p.UDP == other.UDP && (p.Addr.Port() != 0 || p.Name == other.Name)
}

// Socket is an open Port. It holds plain descriptors, because the runtime would watch an
// *os.File, and wake a second time for each packet.
type Socket struct {
	Port Port
	// FDs holds the TCP socket, and then any UDP socket.
	FDs []int
}

func (s Socket) close() {
	for _, fd := range s.FDs {
		_ = unix.Close(fd)
	}
}

func (s Socket) isIn(ports []Port) bool { return slices.ContainsFunc(ports, s.Port.sameAs) }

// Set is the open sockets. The zero value has none.
type Set struct {
	mu      sync.Mutex
	sockets []Socket
}

// Error says which port could not be opened.
type Error struct {
	Port Port
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Port.Name, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Open binds those of the wanted ports that are not open yet: all of them, or none and
// an *Error. The ports that are not wanted stay open until Keep.
func (s *Set) Open(wanted []Port) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.sockets)
	leaving := slices.DeleteFunc(slices.Clone(s.sockets), func(open Socket) bool { return open.isIn(wanted) })
	for _, port := range wanted {
		if s.index(port) >= 0 {
			continue
		}
		opened, err := bindBeside(port, leaving)
		if err != nil {
			for _, opened := range s.sockets[before:] {
				opened.close()
			}
			s.sockets = s.sockets[:before]
			return &Error{port, err}
		}
		s.sockets = append(s.sockets, opened)
	}
	return nil
}

// Keep gives up every port but these.
func (s *Set) Keep(ports []Port) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sockets = slices.DeleteFunc(s.sockets, func(open Socket) bool {
		if !open.isIn(ports) {
			open.close()
		}
		return !open.isIn(ports)
	})
}

// Close gives up every port.
func (s *Set) Close() { s.Keep(nil) }

// TCP returns a listener on an open port. The caller closes it.
func (s *Set) TCP(port Port) (*net.TCPListener, error) {
	listener, err := share(s, port, 0, net.FileListener)
	tcp, _ := listener.(*net.TCPListener)
	return tcp, err
}

// UDP returns the UDP socket of an open port that has one. The caller closes it.
func (s *Set) UDP(port Port) (*net.UDPConn, error) {
	conn, err := share(s, port, 1, net.FilePacketConn)
	udp, _ := conn.(*net.UDPConn)
	return udp, err
}

func share[T any](s *Set, port Port, which int, wrap func(*os.File) (T, error)) (shared T, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.index(port)
	if i < 0 {
		return shared, &Error{port, net.ErrClosed}
	}
	fd, err := duplicate(uintptr(s.sockets[i].FDs[which]))
	if err == nil {
		file := os.NewFile(uintptr(fd), port.Name)
		defer file.Close()
		shared, err = wrap(file)
	}
	if err != nil {
		return shared, &Error{port, err}
	}
	return shared, nil
}

func (s *Set) index(port Port) int {
	return slices.IndexFunc(s.sockets, func(open Socket) bool { return open.Port.sameAs(port) })
}

// Lend calls use with the open sockets, none of which is closed until it returns.
func (s *Set) Lend(use func([]Socket) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return use(s.sockets)
}

// Adopt takes over a socket that another process has opened.
func (s *Set) Adopt(socket Socket) error {
	if len(socket.FDs) == 0 || socket.Port.UDP && len(socket.FDs) < 2 {
		socket.close()
		return fmt.Errorf("%s: its socket did not arrive, perhaps for lack of descriptors", socket.Port.Name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sockets = append(s.sockets, socket)
	return nil
}
