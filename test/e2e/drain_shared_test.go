package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
)

func TestDrainFailsWhileAnotherSidecarKeepsTheAddress(t *testing.T) {
	for name, c := range map[string]struct{ flag, want string }{
		"conflict": {"--port=80", "another sidecar registers"},
		"external": {"--external=127.0.0.1:80", "another sidecar vouches"},
	} {
		for order, first := range map[string]int{"older first": 0, "newer first": 1} {
			t.Run(name+", "+order, func(t *testing.T) {
				connect := rig.Parallel(t)
				var both [2]*rig.Sidecar
				for i := range both {
					both[i] = rig.StartSidecar(t, connect, "--service=orders", c.flag, "--check=exec:true", "--check-interval=100ms", "--drain-delay=1s")
					both[i].AwaitPhase(api.Registered)
				}
				result := both[first].Command("drain")
				if result.Status != 1 || strings.Contains(result.Stdout, "safe") || !strings.Contains(result.Stderr, c.want) {
					t.Errorf("%+v", result)
				}
				t.Log(result.Stderr)
				both[first].AwaitPhase(api.Drained)
				began := time.Now()
				mustSucceed(t, both[1-first].Command("drain"))
				if took := time.Since(began); took < time.Second {
					t.Errorf("the last drain took only %v", took)
				}
				mustSucceed(t, both[first].Command("drain"))
			})
		}
	}
}

func TestDrainSeesASidecarThatRegistersDuringTheDelay(t *testing.T) {
	connect := rig.Parallel(t)
	drained := rig.StartSidecar(t, connect, "--service=orders", "--port=80", "--check=exec:true", "--check-interval=100ms", "--drain-delay=3s")
	drained.AwaitPhase(api.Registered)
	second := rig.NewSidecar(t, connect, "--service=orders", "--port=80", "--check=exec:true", "--rise=1")
	drain := rig.NewProcess(t, rig.Binary(t), "drain", "--admin", drained.Admin)
	drain.Start()
	drained.AwaitOutput("deregistered")
	second.Start()
	if drain.Wait() != 1 || !strings.Contains(drain.Output(), "another sidecar registers") {
		t.Error(drain.Output())
	}
}

func TestDrainOfAnExternalServiceOutwaitsADeadSidecar(t *testing.T) {
	connect := rig.Parallel(t)
	flags := []string{"--service=orders", "--external=127.0.0.1:80", "--check=exec:true", "--rise=1", "--drain-delay=100ms", "--session-timeout=4s"}
	dead := rig.StartSidecar(t, connect, flags...)
	dead.AwaitPhase(api.Registered)
	dead.Kill()
	restarted := rig.StartSidecar(t, connect, flags...)
	restarted.AwaitPhase(api.Registered)
	mustSucceed(t, restarted.Command("drain"))
	restarted.AwaitInstances("orders")
}
