package listen

import "fmt"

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
