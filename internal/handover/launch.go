package handover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
)

// LauncherCommand is the hidden command with which the new binary starts itself once more,
// and exits. That makes the new process a child of init and not of the old one. systemd
// neither waits for a main process that is another's child, nor sees it exit.
const LauncherCommand = "start-successor"

const (
	// connVariable is set for a process that has its connection on connFD.
	connVariable = "ZKSIDECAR_HANDOVER"
	connFD       = 3
	// logFD is the sidecar's standard error. The launcher's own is read for the cause of a failure.
	logFD = 4

	launchTimeout = 10 * time.Second
	// exitTimeout is how long a process that is not wanted gets to close its session.
	exitTimeout = 3 * time.Second
	maxOutput   = 500
)

// OwnPath is the path by which this program was started. It keeps symbolic links, so that
// one can be pointed at a new version. Call it at the start, while the file is still there.
func OwnPath() string {
	resolved, _ := os.Executable() // an upgrade reports an empty path
	given, err := exec.LookPath(os.Args[0])
	if err != nil {
		return resolved
	}
	given, _ = filepath.Abs(given)
	a, errA := os.Stat(given)
	b, errB := os.Stat(resolved)
	if errA != nil || errB != nil || !os.SameFile(a, b) {
		return resolved
	}
	return given
}

// Successor is the new process, as the old one sees it.
type Successor struct {
	*Conn
	Hello
}

// Launch starts the binary at path with this process's arguments and environment.
func Launch(ctx context.Context, path string) (*Successor, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, launchTimeout, fmt.Errorf("it did not start within %v", launchTimeout))
	defer cancel()
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	conn, err := newConn(ours)
	if err != nil {
		theirs.Close()
		return nil, err
	}
	err = runLauncher(ctx, path, theirs)
	var hello Hello
	if err == nil {
		defer context.AfterFunc(ctx, conn.Close)()
		hello, err = Receive[Hello](conn)
	}
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, ErrGone):
		err = errors.New("it exited without taking over")
	case err == nil && hello.Protocol != protocolVersion:
		err = fmt.Errorf("its version, %s, cannot take over from this one; restart the sidecar", hello.Version)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Successor{conn, hello}, nil
}

// Dismiss makes the new process exit, and kills it if it does not.
func (s *Successor) Dismiss() {
	defer s.Close()
	_ = s.socket.CloseWrite() // fails only if it has gone
	kill := func() {
		_ = syscall.Kill(s.PID, syscall.SIGKILL) // the open connection shows that the id is still its own
		s.Close()
	}
	defer time.AfterFunc(exitTimeout, kill).Stop()
	_ = s.socket.SetDeadline(time.Time{})
	if _, err := Receive[struct{}](s.Conn); err == nil {
		kill() // its answer came too late, and if that was Serving it would close the connection and go on
	}
	s.AwaitClose()
}

// Interrupt makes every wait for the new process fail, until Dismiss.
func (s *Successor) Interrupt() { _ = s.socket.SetDeadline(time.Unix(1, 0)) } // fails only if it is closed

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // no check may inherit them
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "handover"), os.NewFile(uintptr(fds[1]), "handover"), nil
}

// runLauncher closes conn.
func runLauncher(ctx context.Context, path string, conn *os.File) error {
	defer conn.Close()
	defer process.PauseAdopting()()
	var output firstBytes
	cmd := exec.Command(path, append([]string{LauncherCommand, "--"}, os.Args...)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, &output
	cmd.ExtraFiles = []*os.File{conn, os.Stderr}
	launcher, err := process.Start(cmd)
	if err != nil {
		return err
	}
	select {
	case <-launcher.Done():
	case <-ctx.Done():
	}
	if ctx.Err() == nil && launcher.Wait() == 0 {
		return nil
	}
	status := launcher.Kill()
	said := strings.Join(strings.Fields(string(output)), " ")
	switch {
	case strings.Contains(said, `no command "`+LauncherCommand):
		return errors.New("its version has no upgrade; restart the sidecar")
	case said != "":
		return fmt.Errorf("it exited with status %d: %s", status, said)
	default:
		return fmt.Errorf("it exited with status %d", status)
	}
}

// firstBytes keeps the start of what is written to it.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), maxOutput-len(*b))]...)
	return len(p), nil
}

// RunLauncher is LauncherCommand. It starts this binary with the sidecar's command line, in
// the sidecar's process group.
func RunLauncher(args []string) error {
	path, err := os.Executable()
	if err != nil {
		return err
	}
	group, err := syscall.Getpgid(os.Getppid())
	if err != nil {
		return err
	}
	syscall.CloseOnExec(logFD)
	cmd := &exec.Cmd{
		Path: path, Args: args, Env: append(os.Environ(), connVariable+"=1"),
		Stdout: os.Stdout, Stderr: os.NewFile(logFD, "log"), ExtraFiles: []*os.File{os.NewFile(connFD, "handover")},
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true, Pgid: group},
	}
	return cmd.Start()
}

// Accept greets the process that has launched this one. It gives nil if there is none.
func Accept(version string) (*Conn, error) {
	if os.Getenv(connVariable) == "" {
		return nil, nil
	}
	_ = os.Unsetenv(connVariable) // cannot fail
	conn, err := newConn(os.NewFile(connFD, "handover"))
	if err != nil {
		return nil, fmt.Errorf("%s is set, but not by a sidecar: %w", connVariable, err)
	}
	return conn, Send(conn, Hello{protocolVersion, os.Getpid(), version})
}
