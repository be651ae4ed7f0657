// Package process runs child processes, each in a group of its own, so that
// stopping one leaves nothing behind. A Child is a short command, such as a check. A Job is
// a user's command, which may start further groups.
package process

import (
	"errors"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// groupPoll is how often a stop looks whether a group has emptied. No call waits for that.
const groupPoll = 10 * time.Millisecond

// children lets ReapOrphans hand over a status that was meant for a Child. It is
// global because a process has one table of children.
var children = struct {
	sync.Mutex
	byPID map[int]*Child
}{byPID: map[int]*Child{}}

// Child is a running or finished command.
type Child struct {
	pid    int
	done   chan struct{}
	status syscall.WaitStatus // guarded by children until done is closed
}

// Start runs cmd as the leader of a new process group. On Linux the command is
// killed if this process dies, though its own children are not. The caller must
// not call cmd.Wait.
func Start(cmd *exec.Cmd) (*Child, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	dieWithParent(cmd.SysProcAttr)
	if cmd.WaitDelay == 0 {
		// A grandchild that keeps the output pipe open must not keep us waiting.
		cmd.WaitDelay = 100 * time.Millisecond
	}
	child := &Child{done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// To Linux the parent is a thread, so this one must outlive the command.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := child.start(cmd)
		started <- err
		if err == nil {
			child.wait(cmd)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return child, nil
}

func (c *Child) start(cmd *exec.Cmd) error {
	children.Lock()
	defer children.Unlock()
	if err := cmd.Start(); err != nil {
		return err
	}
	c.pid = cmd.Process.Pid
	children.byPID[c.pid] = c
	return nil
}

func (c *Child) wait(cmd *exec.Cmd) {
	_ = cmd.Wait() // only the status matters; without one, ReapOrphans has left it in c
	children.Lock()
	defer children.Unlock()
	if cmd.ProcessState != nil {
		c.status = cmd.ProcessState.Sys().(syscall.WaitStatus)
	}
	delete(children.byPID, c.pid)
	close(c.done)
}

// PID is the command's process id, and its group's.
func (c *Child) PID() int { return c.pid }

// Done is closed when the command has exited.
func (c *Child) Done() <-chan struct{} { return c.done }

// Wait waits for the command and returns its exit status as a shell gives it:
// 128 plus the signal's number if a signal ended it.
func (c *Child) Wait() int {
	<-c.done
	return shellStatus(c.status)
}

func shellStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Signal sends sig to the command alone, if it is still running.
func (c *Child) Signal(sig syscall.Signal) {
	if !closed(c.done) {
		_ = syscall.Kill(c.pid, sig) // fails only if it has just exited
	}
}

// SignalGroup sends sig to the command's process group.
func (c *Child) SignalGroup(sig syscall.Signal) {
	_ = syscall.Kill(-c.pid, sig) // fails only if the group is empty
}

// Kill ends the whole group at once, and returns the command's exit status.
func (c *Child) Kill() int {
	c.SignalGroup(syscall.SIGKILL)
	c.Signal(syscall.SIGKILL) // in case it has left its group
	return c.Wait()
}

// StartFailureStatus is the exit status that a shell gives for a command that
// Start could not run: 127 if it was not found, and otherwise 126.
func StartFailureStatus(err error) int {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, syscall.ENOENT) {
		return 127
	}
	return 126
}
