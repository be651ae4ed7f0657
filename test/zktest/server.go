package zktest

import (
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
)

// Server is one ZooKeeper process. Its methods are for one goroutine at a time.
type Server struct {
	// Addr is the client port.
	Addr string
	// Dir holds zoo.cfg, the log and the data.
	Dir string

	command []string
	child   *process.Child
}

// Start starts the server if it is down, without waiting for it to serve.
func (s *Server) Start() error {
	if s.child != nil {
		return nil
	}
	log, err := os.OpenFile(s.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(s.command[0], s.command[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	s.child, err = process.Start(cmd)
	return err
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.child != nil {
		s.child.Kill()
		s.child = nil
	}
}

// PID is the process id of a server that has been started.
func (s *Server) PID() int { return s.child.PID() }

// Upgrade restarts the server with the same data on another ZooKeeper, without waiting for it to serve.
func (s *Server) Upgrade(classPath string) error {
	s.Kill()
	s.command[slices.Index(s.command, "-cp")+1] = classPath
	return s.Start()
}

// Freeze stops the process. Its ports still take connections.
func (s *Server) Freeze() { s.child.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (s *Server) Thaw() { s.child.Signal(syscall.SIGCONT) }

// Ask sends a four-letter command such as "srvr" or "mntr". A server that does
// not answer gives the empty string.
func (s *Server) Ask(word string) string {
	conn, err := net.DialTimeout("tcp", s.Addr, time.Second)
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
	_, _ = io.WriteString(conn, word)
	reply, _ := io.ReadAll(conn)
	return string(reply)
}

// Mode is "standalone", "leader" or "follower", or empty if it is not serving.
func (s *Server) Mode() string {
	_, rest, _ := strings.Cut(s.Ask("srvr"), "Mode: ")
	mode, _, _ := strings.Cut(rest, "\n")
	return mode
}

// DataDir holds the snapshots and transaction logs. Removing it while the server
// is down wipes the server.
func (s *Server) DataDir() string { return filepath.Join(s.Dir, "data", "version-2") }

func (s *Server) logPath() string { return filepath.Join(s.Dir, "server.log") }
