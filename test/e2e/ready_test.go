package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func wantNotReady(t *testing.T, s *rig.Sidecar, cause string) {
	t.Helper()
	zktest.Eventually(t, "ready fails with "+cause, func() bool {
		result := s.Command("ready")
		if status, _ := rig.Fetch(t, http.MethodGet, "http://"+s.Admin+"/readyz"); result.Status != 1 || status != http.StatusServiceUnavailable {
			t.Fatalf("/readyz gave %d, and ready %+v", status, result)
		}
		return strings.Contains(result.Stderr, cause)
	})
}

func TestReadyOutlastsAnOutageAndAnUpgrade(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{"a service": "{service: a, port: 80, check: 'exec:true'}", "no service": ""} {
		t.Run(name, func(t *testing.T) {
			addr, chroot := zktest.Shared(t)
			relay := zktest.NewRelay(t, addr)
			relay.Refuse()
			s, _, _ := startInstalled(t, relay.Addr+chroot, "services: ["+text+"]\n")
			s.Upgrade()
			wantNotReady(t, s, "ZooKeeper is unreachable")
			if result := s.Command("ready", "--wait=100ms"); result.Status != 124 {
				t.Errorf("ready --wait: %+v", result)
			}

			relay.Heal()
			mustSucceed(t, s.Command("ready", "--wait=30s"))
			relay.Refuse()
			zktest.Eventually(t, "the outage is noticed", func() bool { return s.Status().Session.State != session.Connected })
			mustSucceed(t, s.Command("ready"))
			s.Upgrade()
			mustSucceed(t, s.Command("ready"))
		})
	}
}

func TestReadyWaitsForEachServiceOnce(t *testing.T) {
	const first = "services:\n- {service: a, port: 80, check: 'exec:true'}\n"
	s, write, _ := startInstalled(t, rig.Parallel(t), first)
	s.AwaitPhase(api.Registered)
	mustSucceed(t, s.Command("maint", "on"))
	mustSucceed(t, s.Command("ready"))

	s.Kill()
	s.Start()
	wantNotReady(t, s, "maintenance")
	mustSucceed(t, s.Command("maint", "off"))
	mustSucceed(t, s.Command("ready", "--wait=30s"))

	write(first + "- {service: b, port: 80, check: 'exec:false'}\n")
	mustSucceed(t, s.Command("reload"))
	wantNotReady(t, s, "b is not getting traffic")
	write(first)
	mustSucceed(t, s.Command("reload"))
	mustSucceed(t, s.Command("ready"))
}

func TestAFinalDrainOutlastsARestartOfTheService(t *testing.T) {
	service, s := rig.StartOrders(t, rig.Parallel(t), "127.0.0.1")
	mustSucceed(t, s.Command("drain", "--final"))
	for i, health := range []string{"failing", "passing", "failing", "passing"} {
		service.SetHealthy(i%2 == 1)
		zktest.Eventually(t, "the check is "+health, func() bool { return string(s.Status().Services[0].Checks[0].Health) == health })
	}
	if got := phases(s); got != "drained" {
		t.Fatalf("the service is %s", got)
	}
	mustSucceed(t, s.Command("resume", "--wait=30s"))
}
