package process

import (
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// killDeadline tells RunWatchdog which group to kill, and when.
type killDeadline struct {
	Group int64
	At    time.Duration // on the system's monotonic clock, which processes share
}

// RunWatchdog is the body of a process that kills a group when its deadlines stop coming
// in time, or end. No timer in the process that gives them could do that while it
// is paused, and the kernel ends only the direct child of one that is killed.
func RunWatchdog(deadlines io.Reader) {
	signal.Ignore(endingSignals...) // a service manager sends them to everyone
	received := make(chan killDeadline)
	go func() {
		defer close(received)
		var next killDeadline
		for binary.Read(deadlines, binary.BigEndian, &next) == nil && next.Group > 1 {
			received <- next
		}
	}()
	latest, armed := <-received
	if !armed {
		return
	}
	for armed {
		select {
		case next, ok := <-received:
			armed = ok
			if ok {
				latest = next
			}
		case <-time.After(latest.At - monotonic()):
			armed = false
		}
	}
	_ = syscall.Kill(-int(latest.Group), syscall.SIGKILL) // fails only if the group is empty
}

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every system has this clock
	return time.Duration(now.Nano())
}

// watchdog controls a process that runs RunWatchdog.
type watchdog struct {
	cmd       *exec.Cmd
	deadlines *os.File
}

func startWatchdog(args []string) (*watchdog, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	reader, deadlines, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	// Not Start: it has to outlive this process. In a group of its own it is not
	// stopped or killed along with this one.
	cmd := exec.Command(self, args...)
	cmd.Stdin, cmd.SysProcAttr = reader, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		deadlines.Close()
		return nil, err
	}
	return &watchdog{cmd, deadlines}, nil
}

// arm ignores failure: without the watchdog, this process still has its own timer.
func (w *watchdog) arm(child *Child, permit Permit) {
	_, kill := permit.Deadlines()
	_ = w.deadlines.SetWriteDeadline(time.Now().Add(groupPoll))
	_ = binary.Write(w.deadlines, binary.BigEndian, killDeadline{int64(child.pid), monotonic() + time.Until(kill)})
}

func (w *watchdog) stop() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait() // ReapOrphans may have been first
	w.deadlines.Close()
}
