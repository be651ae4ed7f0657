package process

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// ReapOrphans does what PID 1 must do until ctx ends: it collects every child
// that exits, adopted ones too. On Linux this process adopts its descendants
// whatever its PID, so that a dead one never keeps a group from emptying.
//
// While it runs, commands must be started with Start, or their status is lost.
func ReapOrphans(ctx context.Context) {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	defer signal.Stop(exits)
	adoptOrphans()
	for {
		for reapOne() {
			continue
		}
		select {
		case <-exits:
		case <-ctx.Done():
			return
		}
	}
}

func reapOne() bool {
	children.Lock()
	defer children.Unlock()
	var status syscall.WaitStatus
	pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil) // an error means no children
	if child := children.byPID[pid]; child != nil {
		child.status = status
	}
	return pid > 0
}

// WithoutReaping calls f, which may run commands without Start, as libraries do.
func WithoutReaping(f func()) {
	children.Lock()
	defer children.Unlock()
	f()
}
