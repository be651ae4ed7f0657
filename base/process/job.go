package process

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

// Job is a user's command with all its descendants, except those that have called setsid.
// On macOS it is the command's process group. A watchdog kills the Job if this process dies.
type Job struct {
	tree
	socket *os.File
	// earlier lists the descendants that this process had before, such as a shell's `>(tee log)`.
	earlier []entry

	suspended atomic.Bool        // a signal has stopped the command
	status    syscall.WaitStatus // set before done is closed
	done      chan struct{}
	gone      chan struct{} // closed when every process has exited
}

// StartJob runs cmd as the leader of a new process group. It uses only the path, the
// arguments, the environment and the standard files of cmd. ReapOrphans must be running.
func StartJob(cmd *exec.Cmd) (*Job, error) { return startJob(cmd, noDeadline) }

func startJob(cmd *exec.Cmd, deadline time.Duration) (*Job, error) {
	if cmd.Err != nil {
		return nil, cmd.Err
	}
	j := &Job{
		earlier: readTable().descendants(os.Getpid(), skipNone),
		done:    make(chan struct{}),
		gone:    make(chan struct{}),
	}
	watchdog, err := j.startWatchdog(cmd)
	var report startReport
	if err == nil {
		j.killAt(deadline)
		err = binary.Read(j.socket, binary.BigEndian, &report)
	}
	if err != nil {
		// Not wrapped, because "not found" would seem to be about the command.
		err = fmt.Errorf("start the watchdog process: %s", err.Error())
	} else if report.PID == 0 {
		err = &fs.PathError{Op: "fork/exec", Path: cmd.Path, Err: cmp.Or(syscall.Errno(report.Errno), syscall.EINVAL)}
	}
	if err != nil {
		j.socket.Close()
		return nil, err
	}
	j.tree = tree{watchdog.Process.Pid, int(report.PID)}
	go j.follow(watchdog)
	return j, nil
}

// startWatchdog does not use Start, because the watchdog has to outlive this process. In a
// group of its own, it is not stopped or killed along with this one.
func (j *Job) startWatchdog(cmd *exec.Cmd) (*exec.Cmd, error) {
	self, err := ownProgram()
	if err != nil {
		return nil, err
	}
	// The watchdog inherits its end under the same number. ExtraFiles would replace a
	// descriptor 3 that the user gave for the command. The lock keeps other children from inheriting it.
	children.Lock()
	defer children.Unlock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(ends[1])
	syscall.CloseOnExec(ends[0])
	err = syscall.SetNonblock(ends[0], true) // for the deadline of a write
	j.socket = os.NewFile(uintptr(ends[0]), "watchdog")
	if err != nil {
		return nil, err
	}
	watchdog := &exec.Cmd{
		Path:        self,
		Args:        append([]string{os.Args[0], WatchdogCommand, "--", strconv.Itoa(ends[1]), cmd.Path}, cmd.Args...),
		Env:         cmd.Env,
		Stdin:       cmd.Stdin,
		Stdout:      cmd.Stdout,
		Stderr:      cmd.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	return watchdog, watchdog.Start()
}

// killAt sets the watchdog's deadline, on the monotonic clock.
func (j *Job) killAt(deadline time.Duration) {
	// A write fails only if the watchdog has gone, or has been paused until the socket is full.
	_ = j.socket.SetWriteDeadline(time.Now().Add(treePoll))
	_ = binary.Write(j.socket, binary.BigEndian, deadline)
}

// follow reads the watchdog's reports until it exits.
func (j *Job) follow(watchdog *exec.Cmd) {
	defer close(j.gone)
	defer j.socket.Close()
	var status syscall.WaitStatus
	for binary.Read(j.socket, binary.BigEndian, &status) == nil && status != allGone {
		j.suspended.Store(status.Stopped())
		if ended(status) {
			j.status = status
			close(j.done)
		}
	}
	_ = watchdog.Wait() // ReapOrphans may have been first
	if status == allGone {
		return
	}
	if !j.exited() {
		j.SignalGroup(syscall.SIGKILL)
		j.status = syscall.WaitStatus(syscall.SIGKILL)
		close(j.done)
	}
	j.killAdopted()
}

// killAdopted does the work of a watchdog that was killed. This process has then adopted the Job.
func (j *Job) killAdopted() {
	for {
		children.Lock()
		all := readTable()
		left := all.descendants(os.Getpid(), func(p entry) bool {
			return p.group == syscall.Getpgrp() || children.byPID[p.group] != nil ||
				slices.ContainsFunc(j.earlier, func(e entry) bool { return e.group == p.group })
		})
		all.signal(left, syscall.SIGKILL)
		children.Unlock()
		if len(left) == 0 {
			return
		}
		time.Sleep(treePoll)
	}
}

// PID is the command's process id, and its group's.
func (j *Job) PID() int { return j.command }

// Done is closed when the command has exited. Its descendants may still run.
func (j *Job) Done() <-chan struct{} { return j.done }

func (j *Job) exited() bool { return closed(j.done) }

// Wait waits for the command and returns its exit status, as Child.Wait does.
func (j *Job) Wait() int {
	<-j.done
	return shellStatus(j.status)
}

// Signal sends sig to the command alone, if it is still running.
func (j *Job) Signal(sig syscall.Signal) {
	if !j.exited() {
		_ = syscall.Kill(j.command, sig) // fails only if it has just exited
	}
}

// SignalGroup sends sig to the command's process group, if the command is still running.
// Later another process could have the group's id.
func (j *Job) SignalGroup(sig syscall.Signal) {
	if !j.exited() {
		_ = syscall.Kill(-j.command, sig) // fails only if the group is empty
	}
}

// signalAll sends sig to every process but the one with the id except.
func (j *Job) signalAll(sig syscall.Signal, except int) {
	if !closed(j.gone) {
		j.signal(sig, except)
		j.signal(syscall.SIGCONT, 0) // a stopped process would not act on sig
	}
}
