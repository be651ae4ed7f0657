package rig

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/zktest"
)

// Loopback is 127.0.0.n where the system has it, and otherwise 127.0.0.1.
func Loopback(n int) string {
	if runtime.GOOS != "linux" {
		n = 1
	}
	return "127.0.0." + strconv.Itoa(n)
}

// Service is the program in ./service, which answers with its Addr.
type Service struct {
	*Process
	Addr   string
	record string
}

// NewService prepares a service on a free port of a loopback address. Its Args
// can follow a sidecar's "--".
func NewService(t testing.TB, ip string) *Service {
	t.Helper()
	s := &Service{Addr: net.JoinHostPort(ip, strconv.Itoa(zktest.Port(t))), record: filepath.Join(t.TempDir(), "ids")}
	s.Process = NewProcess(t, Build(t, "test/rig/service"), "-listen", s.Addr, "-record", s.record)
	return s
}

// StartService is NewService and Start.
func StartService(t testing.TB, ip string) *Service {
	t.Helper()
	s := NewService(t, ip)
	s.Start()
	return s
}

// Start starts the service and waits until it listens.
func (s *Service) Start() {
	s.t.Helper()
	s.Process.Start()
	zktest.Eventually(s.t, "the service listens", func() bool {
		conn, err := net.Dial("tcp", s.Addr)
		return err == nil && conn.Close() == nil
	})
}

// Flags are those with which a sidecar checks the service and registers it by name.
func (s *Service) Flags(name string, more ...string) []string {
	host, port, _ := net.SplitHostPort(s.Addr)
	return slices.Concat([]string{"--service", name, "--advertise", host, "--port", port, "--check", "/health"}, more)
}

// SetHealthy makes /health pass or fail.
func (s *Service) SetHealthy(healthy bool) {
	s.t.Helper()
	path := "/fail"
	if healthy {
		path = "/recover"
	}
	Fetch(s.t, http.MethodPost, "http://"+s.Addr+path)
}

// RequestIDs lists each X-Request-Id that has arrived, over all the service's runs.
func (s *Service) RequestIDs() []string {
	data, _ := os.ReadFile(s.record) // missing until the first start
	return strings.Fields(string(data))
}
