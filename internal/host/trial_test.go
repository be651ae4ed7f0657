package host

import (
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/hostservice"
)

func TestAfterATrialOnlyAPassingServiceGetsANewHeartbeat(t *testing.T) {
	for health, renewed := range map[healthcheck.Health]bool{healthcheck.Passing: true, healthcheck.Unknown: false} {
		var old hostservice.State
		before := time.Now().Add(-time.Minute)
		old.Health, old.Checks.LastBeat = health, before
		h := &Host{paused: &State{Services: []hostservice.State{old}}}
		h.AfterTrial()
		if got := h.paused.Services[0].Checks.LastBeat; got.After(before) != renewed {
			t.Errorf("%v: the last heartbeat was at %v", health, got)
		}
	}
}
