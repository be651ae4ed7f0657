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

// terminal gives the controlling terminal to a command while it runs.
//
// A command in a group of its own is in the background, and the kernel stops it
// when it reads the terminal. Only then is it brought to the foreground, because
// until then a pager in the same pipeline or the script that called us needs it.
type terminal struct {
	file         *os.File // nil if there is none
	inForeground bool
}

// openTerminal also keeps job control from stopping this process or the next command.
func openTerminal() *terminal {
	file, err := os.Open("/dev/tty")
	if err != nil {
		return &terminal{}
	}
	// The command inherits a signal that is ignored, and not one that is caught.
	// Suspending it would leave the shell waiting for us, and others for the lock.
	signal.Ignore(syscall.SIGTSTP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTTIN, syscall.SIGTTOU)
	return &terminal{file: file}
}

func (t *terminal) poll() <-chan time.Time {
	if t.file == nil {
		return nil
	}
	return time.Tick(terminalPoll)
}

func (t *terminal) foregroundIfStopped(job *Job) {
	if t.file == nil || !job.suspended.Load() {
		return
	}
	if owner, err := unix.IoctlGetInt(int(t.file.Fd()), unix.TIOCGPGRP); err == nil && int32(owner) == int32(syscall.Getpgrp()) {
		t.inForeground = t.giveTo(job.command) == nil
		job.SignalGroup(syscall.SIGCONT)
	}
}

func (t *terminal) giveTo(group int) error {
	signal.Ignore(syscall.SIGTTOU) // or the background could not take it back
	return unix.IoctlSetPointerInt(int(t.file.Fd()), unix.TIOCSPGRP, group)
}

func (t *terminal) close() {
	if t.inForeground {
		_ = t.giveTo(syscall.Getpgrp()) // fails only if the terminal has hung up
	}
	if t.file != nil {
		t.file.Close()
	}
}
