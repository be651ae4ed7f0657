package process

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// terminalPoll is how long a command that wants the terminal may have to wait.
const terminalPoll = 50 * time.Millisecond

// Terminal gives the controlling terminal to a command while it runs.
//
// A command in a group of its own is in the background, and the kernel stops it
// when it reads the terminal. Only then is it brought to the foreground, because
// until then a pager in the same pipeline or the script that called us needs it.
type Terminal struct {
	file         *os.File // nil if there is none
	inForeground bool
}

// openTerminal also keeps job control from stopping this process or the next command.
func openTerminal() *Terminal {
	file, err := os.Open("/dev/tty")
	if err != nil {
		return &Terminal{}
	}
	// The command inherits a signal that is ignored, and not one that is caught.
	// Suspending it would leave the shell waiting for us, and others for the lock.
	signal.Ignore(syscall.SIGTSTP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTTIN, syscall.SIGTTOU)
	return &Terminal{file: file}
}

// ForegroundTerminal opens the terminal if it is the standard input, and this process is in its foreground.
func ForegroundTerminal() *Terminal {
	if !isForeground(os.Stdin) {
		return &Terminal{}
	}
	return openTerminal()
}

func isForeground(file *os.File) bool {
	owner, err := unix.IoctlGetInt(int(file.Fd()), unix.TIOCGPGRP)
	return err == nil && int32(owner) == int32(syscall.Getpgrp())
}

// IsOpen reports whether there is a terminal to share.
func (t *Terminal) IsOpen() bool { return t.file != nil }

// Share gives the terminal to a job when that asks for it. It returns when the command has exited.
func (t *Terminal) Share(job *Job) {
	for poll := t.poll(); ; {
		select {
		case <-poll:
			t.foregroundIfStopped(job)
		case <-job.Done():
			return
		}
	}
}

func (t *Terminal) poll() <-chan time.Time {
	if t.file == nil {
		return nil
	}
	return time.Tick(terminalPoll)
}

func (t *Terminal) foregroundIfStopped(job *Job) {
	if t.file == nil || !job.suspended.Load() {
		return
	}
	if isForeground(t.file) {
		t.inForeground = t.giveTo(job.command) == nil
		job.SignalGroup(syscall.SIGCONT)
	}
}

func (t *Terminal) giveTo(group int) error {
	signal.Ignore(syscall.SIGTTOU) // or the background could not take it back
	return unix.IoctlSetPointerInt(int(t.file.Fd()), unix.TIOCSPGRP, group)
}

// Close takes the terminal back.
func (t *Terminal) Close() {
	if t.inForeground {
		_ = t.giveTo(syscall.Getpgrp()) // fails only if the terminal has hung up
	}
	if t.file != nil {
		t.file.Close()
	}
}
