package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

const providers = "/dubbo/orders/providers"

// supervise runs a shell script as the service. It is always healthy.
func supervise(t *testing.T, zk, script string, flags ...string) *rig.Sidecar {
	t.Helper()
	s := rig.StartSidecar(t, zk, slices.Concat(rig.Fast, flags,
		[]string{"--service=orders", "--port=80", "--check=exec:true", "--", "sh", "-c", script + "; echo up; while sleep 0.05; do :; done"})...)
	s.AwaitOutput("up\n")
	s.AwaitPhase(api.Registered)
	return s
}

func TestStopOrder(t *testing.T) {
	zk := rig.Parallel(t)
	release := filepath.Join(t.TempDir(), "release")
	s := supervise(t, zk, fmt.Sprintf(`trap 'echo told; until [ -e %s ]; do sleep 0.05; done; exit 7' TERM`, release), "--drain-delay=1s")
	peer := rig.StartService(t, "127.0.0.1")
	rig.StartSidecar(t, zk, peer.Flags("peer", rig.Fast...)...)
	s.AwaitInstances("peer", peer.Addr)

	asked := time.Now()
	s.Signal(syscall.SIGTERM)
	s.AwaitOutput("told")
	if nodes := zktest.Observe(t, zk).Children(providers); len(nodes) > 0 || time.Since(asked) < time.Second {
		t.Errorf("the command was told after %v, with nodes %v", time.Since(asked), nodes)
	}

	// The balancer serves while the command finishes, and then finishes its own.
	req, _ := http.NewRequest(http.MethodGet, "http://"+s.Proxy+"/peer/?sleep=1s", nil)
	req.Header.Set("X-Request-Id", "open")
	go func() {
		for len(peer.RequestIDs()) == 0 && t.Context().Err() == nil {
			time.Sleep(5 * time.Millisecond)
		}
		_ = os.WriteFile(release, nil, 0o600)
	}()
	resp, err := rig.Client.Do(req)
	if err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK {
		t.Errorf("the open request got %v, %v", resp, err)
	}
	if status := s.Wait(); status != 7 {
		t.Errorf("exit status %d", status)
	}
}

func TestCommandThatIgnoresTheSignalIsKilled(t *testing.T) {
	zk := rig.Parallel(t)
	const killed = 128 + int(syscall.SIGKILL)
	if status := supervise(t, zk, "trap '' TERM", "--stop-timeout=200ms").Stop(); status != killed {
		t.Errorf("after the stop timeout: status %d", status)
	}
	s := supervise(t, zk, "trap '' TERM", "--drain-delay=1h", "--stop-timeout=1h")
	s.Signal(syscall.SIGTERM)
	s.AwaitOutput("deregistered")
	zktest.Eventually(t, "a further signal ends it", func() bool {
		s.Signal(syscall.SIGTERM)
		return !s.Running()
	})
	if status := s.Wait(); status != killed {
		t.Errorf("after a second signal: status %d", status)
	}
}

// So timeout(1) and scripts that pass on a Ctrl-C ask for a stop.
func TestTwoSignalsAtOnceAreOneRequest(t *testing.T) {
	s := supervise(t, rig.Parallel(t), "trap 'exit 7' TERM INT")
	s.Signal(syscall.SIGINT)
	if status := s.Stop(); status != 7 {
		t.Errorf("exit status %d", status)
	}
}

func TestStopSignal(t *testing.T) {
	zk := rig.Parallel(t)
	for _, sent := range []syscall.Signal{syscall.SIGTERM, syscall.SIGWINCH} {
		s := supervise(t, zk, "trap 'exit 7' WINCH", "--stop-signal=sigwinch")
		s.Signal(sent)
		if status := s.Wait(); status != 7 || !strings.Contains(s.Output(), "waiting for callers") {
			t.Errorf("after %v: exit status %d", sent, status)
		}
	}
}

func TestCommandOutlivesAHangupUnderNohup(t *testing.T) {
	s := rig.NewSidecar(t, rig.Parallel(t), "--", "sh", "-c", "kill -HUP $$; exit 7")
	s.Args = append([]string{"nohup"}, s.Args...)
	s.Process.Start()
	if status := s.Wait(); status != 7 {
		t.Errorf("exit status %d", status)
	}
}

func TestSignalsAndExitPassThrough(t *testing.T) {
	zk := rig.Parallel(t)
	s := supervise(t, zk, "trap 'echo got HUP' HUP; trap 'exit 3' USR1", "--drain-delay=1h")
	s.Signal(syscall.SIGHUP)
	s.AwaitOutput("got HUP")
	s.Signal(syscall.SIGUSR1)
	if status, nodes := s.Wait(), zktest.Observe(t, zk).Children(providers); status != 3 || len(nodes) > 0 {
		t.Errorf("status %d, nodes %v", status, nodes)
	}
}

func TestAsPID1(t *testing.T) {
	zk := rig.Parallel(t)
	unshare := []string{"unshare", "--user", "--map-root-user", "--pid", "--kill-child", "--mount-proc"}
	if err := exec.Command(unshare[0], append(unshare[1:], "true")...).Run(); err != nil {
		t.Skip("this system gives no PID namespace: ", err)
	}
	// A status that the reaper lost would show as a failed probe, and one is enough to deregister.
	s := rig.NewSidecar(t, zk, "--service=orders", "--port=80", "--check=exec:(true &); true", "--check-interval=10ms", "--check-timeout=1m", "--fall=1",
		"--", "sh", "-c", `grep PPid /proc/$PPID/status; for i in $(seq 50); do (sleep 0.01 &); sleep 0.02; done
			for i in $(seq 100); do grep -qs '^State:.Z' /proc/[0-9]*/status || exit 42; sleep 0.05; done`)
	s.Args = append(unshare, s.Args...)
	s.Process.Start()
	if status := s.Wait(); status != 42 || !strings.Contains(s.Output(), "PPid:\t1\n") || strings.Contains(s.Output(), "check fails") {
		t.Errorf("status %d", status)
	}
}

func TestDrainEndsWhenTheServiceGoesDownAndUp(t *testing.T) {
	zk := rig.Parallel(t)
	service, s := rig.StartOrders(t, zk, "127.0.0.1")
	if result := s.Command("drain"); result.Status != 0 || len(zktest.Observe(t, zk).Children(providers)) > 0 {
		t.Fatalf("%+v", result)
	}
	s.AwaitPhase(api.Drained)
	service.Stop()
	s.AwaitOutput("check fails")
	service.Start()
	s.AwaitPhase(api.Registered)
}

func TestDrainThatIsEndedEarlyFails(t *testing.T) {
	_, s := rig.StartOrders(t, rig.Parallel(t), "127.0.0.1", "--drain-delay=5s")
	drain := rig.NewProcess(t, rig.Binary(t), "drain", "--admin", s.Admin)
	drain.Start()
	s.AwaitPhase(api.Drained)
	rig.Fetch(t, http.MethodPost, "http://"+s.Admin+"/v1/resume")
	if status := drain.Wait(); status != 1 || !strings.Contains(drain.Output(), "may get traffic again") {
		t.Errorf("exit status %d", status)
	}
}

func TestMaintenanceSurvivesARestart(t *testing.T) {
	zk := rig.Parallel(t)
	service, s := rig.StartOrders(t, zk, "127.0.0.1")
	s.Command("maint", "on", "--reason", "new disk")
	s.Kill()
	s.Start()
	s.AwaitOutput("check passes")
	s.AwaitInstances("orders")
	if got := s.Status().Headline; !strings.Contains(got, "maintenance (new disk)") {
		t.Error(got)
	}
	s.Command("maint", "off")
	s.AwaitInstances("orders", service.Addr)
}

func TestUnwritableStateStopsOnlyMaintenance(t *testing.T) {
	service, s := rig.StartOrders(t, rig.Parallel(t), "127.0.0.1", "--state-dir", filepath.Join(os.DevNull, "state"))
	s.AwaitInstances("orders", service.Addr)
	if result := s.Command("maint", "on"); result.Status != 1 || !strings.Contains(result.Stderr, "--state-dir") {
		t.Errorf("%+v", result)
	}
	s.AwaitPhase(api.Registered)
	if s.Stop() != 0 || strings.Count(s.Output(), "cannot save peers") != 1 {
		t.Error("want a clean exit and one warning")
	}
}

func TestHeartbeatRegisters(t *testing.T) {
	s := rig.StartSidecar(t, rig.Parallel(t), append(rig.Fast, "--service=cron", "--port=80", "--check=ttl:2s")...)
	s.AwaitPhase(api.Unhealthy)
	zktest.Eventually(t, "it is registered", func() bool {
		rig.Fetch(t, http.MethodPost, "http://"+s.Admin+"/v1/heartbeat")
		return len(s.Instances("cron")) == 1
	})
	s.AwaitInstances("cron")
}

func TestReloadLeavesNoGap(t *testing.T) {
	zk := rig.Parallel(t)
	first, second := rig.StartService(t, "127.0.0.1"), rig.StartService(t, "127.0.0.1")
	file := filepath.Join(t.TempDir(), "sidecar.yaml")
	write := func(orders *rig.Service, rest string) {
		_, port, _ := net.SplitHostPort(orders.Addr)
		if err := os.WriteFile(file, []byte("services:\n- {service: orders, port: "+port+rest), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(first, "}\n- {service: reports, port: 80, check: 'exec:true'}")
	s := rig.StartSidecar(t, zk, append(rig.Fast, "--config", file)...)
	s.AwaitPhase(api.Registered)
	watch := rig.NewProcess(t, rig.Binary(t), "watch", "orders", "--zk", zk)
	watch.Start()
	watch.AwaitOutput("+ " + first.Addr + " http 100")

	s.Command("drain", "--service", "reports")
	s.AwaitInstances("reports")
	s.Command("resume")
	s.AwaitInstances("reports", "127.0.0.1:80")

	write(first, ", weight: 7, check: /health}")
	s.Signal(syscall.SIGHUP)
	watch.AwaitOutput("+ " + first.Addr + " http 7")
	s.AwaitInstances("reports")

	write(first, ", wieght: 9}")
	if result := s.Command("reload"); result.Status != 2 || !strings.Contains(result.Stderr, `sidecar.yaml:2: unknown key "wieght"`) {
		t.Errorf("%+v", result)
	}

	write(second, "}\nsession-timeout: 9s")
	if result := s.Command("reload"); !strings.Contains(result.Stdout, "upgrade` will apply them: session-timeout") {
		t.Errorf("%+v", result)
	}
	s.AwaitInstances("orders", second.Addr)
	watch.AwaitOutput("+ " + second.Addr)
	if watch.Stop() != 0 || strings.Contains(watch.Output(), "= 0 instances") {
		t.Error("the service was unregistered for a moment")
	}
}
