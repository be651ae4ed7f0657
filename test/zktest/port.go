package zktest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
)

// reserved keeps the lock files open, and so locked, until the process ends.
var reserved sync.Map

// ReservePort finds a port that stays ours while a server on it is
// down: it lies below the kernel's ephemeral range, and a file lock keeps other
// test processes off it.
func ReservePort() (int, error) {
	// Not $TMPDIR, which may differ between the processes that have to agree.
	dir := fmt.Sprintf("/tmp/zktest-ports-%d", os.Getuid())
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}
	for range 1000 {
		port := 21000 + rand.IntN(10000)
		lock, err := os.Create(filepath.Join(dir, strconv.Itoa(port)))
		if err != nil {
			return 0, err
		}
		if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil && unused(port) {
			reserved.Store(port, lock)
			return port, nil
		}
		lock.Close()
	}
	return 0, errors.New("no free port")
}

func unused(port int) bool {
	// A child that is being started would hold a copy of the socket for a moment.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	return syscall.Bind(fd, &syscall.SockaddrInet4{Port: port}) == nil
}

// Port is ReservePort for tests.
func Port(t testing.TB) int {
	t.Helper()
	port, err := ReservePort()
	if err != nil {
		t.Fatal(err)
	}
	return port
}

// Addr is a reserved port on 127.0.0.1.
func Addr(t testing.TB) string {
	t.Helper()
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(Port(t)))
}
