package e2e

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func wantRefusedUpgrade(t *testing.T, s *rig.Sidecar, lost string) {
	t.Helper()
	pid := s.Status().PID
	result := s.Command("upgrade")
	if result.Status != 1 || !strings.Contains(result.Stderr, lost) || !strings.Contains(result.Stderr, "--force") || s.Status().PID != pid {
		t.Fatalf("want a refusal with %q: %+v", lost, result)
	}
	t.Log(result.Stderr)
}

func TestUpgradeThatWouldLoseInstancesIsRefused(t *testing.T) {
	connect := rig.Parallel(t)
	addr, staging := zktest.Shared(t)
	orders, _ := rig.StartOrders(t, connect, "127.0.0.1")
	other, _ := rig.StartOrders(t, addr+staging, "127.0.0.1")
	s, write, _ := startInstalled(t, connect, "")
	s.AwaitInstances("orders", orders.Addr)

	for _, mistake := range []string{"dubbo-root: /dubo", "zk: " + addr + staging, "zk: " + connect + "x"} {
		write(mistake)
		wantRefusedUpgrade(t, s, "orders ("+orders.Addr+")")
	}
	if status, body := rig.Fetch(t, http.MethodPost, "http://"+s.Admin+"/v1/upgrade?force=false"); status != http.StatusUnprocessableEntity {
		t.Errorf("%d %s", status, body)
	}
	s.Signal(syscall.SIGUSR2)
	zktest.Eventually(t, "the signal is refused too", func() bool { return strings.Count(s.Output(), "not upgraded") == 5 })
	if status, body := s.Get("/orders/"); status != http.StatusOK {
		t.Errorf("%d %s", status, body)
	}

	write("zk: " + zktest.NewRelay(t, addr).Addr + strings.TrimPrefix(connect, addr)) // another name for the same registry
	s.Upgrade()
	write("zk: " + addr + staging)
	mustSucceed(t, s.Command("upgrade", "--force"))
	s.AwaitInstances("orders", other.Addr)
}

func TestUpgradeThatWouldHideAHostServiceIsRefused(t *testing.T) {
	connect := rig.Parallel(t)
	const service = alwaysUp + "port: 80\n"
	s, write, _ := startInstalled(t, connect, service)
	s.AwaitPhase(api.Registered)
	write(service + "zk: " + connect + "x")
	wantRefusedUpgrade(t, s, "orders (127.0.0.1:80)")
	write(service + "curator-root: /unused")
	s.Upgrade()
	mustSucceed(t, s.Command("drain"))
	write(service + "zk: " + connect + "x")
	s.Upgrade()
}

func TestUpgradeAcceptsAServiceThatEmptiesMeanwhile(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	_, provider := rig.StartOrders(t, addr+chroot, "127.0.0.1")
	s, write, _ := startInstalled(t, addr+chroot, "")
	s.AwaitInstances("orders", provider.Status().Services[0].Address.String())

	// The new process has the old one's list when it connects, and reads nothing until Heal.
	relay := zktest.NewRelay(t, addr)
	relay.Stall()
	write("zk: " + relay.Addr + chroot)
	upgrade := rig.NewProcess(t, rig.Binary(t), "upgrade", "--admin", s.Admin)
	upgrade.Start()
	s.AwaitOutput("upgrading")
	mustSucceed(t, provider.Command("drain"))
	relay.Heal()
	if upgrade.Wait() != 0 {
		t.Error(upgrade.Output())
	}
}

func TestUpgradeToAnUnreachableRegistryIsRefusedInAnOutage(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	orders, _ := rig.StartOrders(t, addr+chroot, "127.0.0.1")
	relay := zktest.NewRelay(t, addr)
	s, write, _ := startInstalled(t, relay.Addr+chroot, "")
	s.AwaitInstances("orders", orders.Addr)
	relay.Refuse()
	zktest.Eventually(t, "the outage is noticed", func() bool { return s.Status().Session.State != session.Connected })
	write("zk: " + relay.Addr + chroot + "x")
	wantRefusedUpgrade(t, s, orders.Addr)
	write("zk: " + addr + chroot)
	s.Upgrade()
}

func TestServersOfTwoEnsemblesAreReported(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	other := zktest.Start(t, zktest.Options{}).ConnectString()
	s := rig.StartSidecar(t, addr+","+other+chroot)
	const want = "different ensembles"
	s.AwaitOutput(want)
	if got := s.Command("status").Stdout; !strings.Contains(got, want) || !strings.Contains(got, addr) || !strings.Contains(got, other) {
		t.Errorf("status says:\n%s", got)
	}
}
