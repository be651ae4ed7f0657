package process

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// WatchdogCommand is the first argument with which this program must call RunWatchdog.
	WatchdogCommand = "deadman"
	// watchdogName is its name in the table of processes. A `killall -9 zksidecar` does not match it.
	watchdogName = "zk-deadman"
	// treePoll is how often the watchdog looks at what a command has left. A process that
	// calls setsid causes no event.
	treePoll = 100 * time.Millisecond
	// noDeadline is later than any time on the monotonic clock.
	noDeadline = time.Duration(math.MaxInt64)
)

// A Job and its watchdog share a socket. The Job writes deadlines, each a time on the
// system's monotonic clock. The watchdog waits for the first one, and starts the command. It
// writes a startReport, and then each syscall.WaitStatus of the command, and last allGone.
type startReport struct{ PID, Errno int64 }

// allGone is no status that a process can have.
const allGone = syscall.WaitStatus(math.MaxUint32)

// RunWatchdog is the body of the process between a Job and its command. It returns when the command
// and its descendants have gone. It kills them when a deadline passes or the socket closes,
// which the Job's process cannot do while it is paused or after it is killed.
//
// args are the socket's descriptor, the command's path, and its arguments from the zeroth.
func RunWatchdog(args []string) error {
	if len(args) < 3 {
		return errors.New("this command is only for zksidecar's own use")
	}
	fd, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	syscall.CloseOnExec(fd)
	job := os.NewFile(uintptr(fd), "job")
	deadlines := make(chan time.Duration)
	go readDeadlines(job, deadlines)
	catch(make(chan os.Signal, 1)) // a service manager signals everyone
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	setOwnName(watchdogName)
	adoptOrphans()

	deadline := <-deadlines
	cmd := &exec.Cmd{Path: args[1], Args: args[2:], Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	runtime.LockOSThread() // to Linux the parent is a thread
	if err := cmd.Start(); err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		return binary.Write(job, binary.BigEndian, startReport{Errno: int64(errno)})
	}
	_ = binary.Write(job, binary.BigEndian, startReport{PID: int64(cmd.Process.Pid)}) // readDeadlines notices a closed socket
	watch(tree{os.Getpid(), cmd.Process.Pid}, job, deadline, deadlines, exits)
	_ = binary.Write(job, binary.BigEndian, allGone) // fails only if nobody is left to read it
	return nil
}

// readDeadlines ends with a deadline that has passed.
func readDeadlines(job io.Reader, deadlines chan<- time.Duration) {
	var next time.Duration
	for binary.Read(job, binary.BigEndian, &next) == nil {
		deadlines <- next
	}
	deadlines <- 0
}

func watch(tr tree, job io.Writer, deadline time.Duration, deadlines <-chan time.Duration, exits <-chan os.Signal) {
	var exited, killing bool
	for {
		statuses, childless := collect(tr.command)
		_ = binary.Write(job, binary.BigEndian, statuses) // readDeadlines notices a closed socket
		exited = exited || slices.ContainsFunc(statuses, ended)
		if exited && (childless && canAdopt || tr.empty()) {
			return
		}
		if killing {
			tr.signal(syscall.SIGKILL, 0)
			if !exited {
				_ = syscall.Kill(tr.command, syscall.SIGKILL) // in case it has left the session
			}
		}
		var expired, poll <-chan time.Time
		if !killing {
			expired = time.After(deadline - monotonic())
		}
		if exited || killing {
			poll = time.After(treePoll)
		}
		select {
		case deadline = <-deadlines:
		case <-expired:
			killing = true
		case <-exits:
		case <-poll:
		}
	}
}

// collect reaps every child that has exited, and returns what has happened to the command.
func collect(command int) (statuses []syscall.WaitStatus, childless bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED|syscall.WCONTINUED, nil)
		if pid <= 0 {
			return statuses, errors.Is(err, syscall.ECHILD)
		}
		if pid == command {
			statuses = append(statuses, status)
		}
	}
}

func ended(status syscall.WaitStatus) bool { return status.Exited() || status.Signaled() }

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every system has this clock
	return time.Duration(now.Nano())
}
