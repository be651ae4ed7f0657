package docker

import (
	"testing"
	"time"
)

func TestAnEngineThatWentLongAgoIsNotShuttingDown(t *testing.T) {
	w := &Watcher{problem: errNoAnswer, problemSince: time.Now().Add(-2 * longestShutdown)}
	if w.EngineHasGone() {
		t.Error("a stop would take out the containers that have outlived the engine")
	}
}
