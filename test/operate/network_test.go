//go:build operate

package operate

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// severalLooks is long enough for a sidecar to act on a change of the network, if it is going to.
const severalLooks = 9 * time.Second

func ip(t *testing.T, commands ...string) {
	t.Helper()
	rig.Output(t, "ip", "-batch", rig.TempFile(t, "commands", strings.Join(commands, "\n")+"\n"))
}

func connectNetwork(t *testing.T, link, address string) {
	t.Helper()
	ip(t, "link add "+link+" type veth peer name far"+link, "address add "+address+"/24 dev "+link, "link set "+link+" up", "link set far"+link+" up")
}

func holdsFor(t *testing.T, period time.Duration, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		if !holds() {
			t.Fatalf("it is no longer so that %s", what)
		}
	}
}

func TestServicesFollowTheChosenAddress(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		addr, chroot := zktest.Shared(t)
		relay := zktest.NewRelay(t, addr)
		_, port, _ := net.SplitHostPort(rig.StartService(t, "0.0.0.0").Addr)
		s := rig.NewSidecar(t, relay.Addr+chroot, slices.Concat(rig.Fast, []string{"--session-timeout=4s", "--config", rig.TempFile(t, "sidecar.yaml", strings.ReplaceAll(`
services:
- {service: orders, port: PORT}
- {service: drained, port: PORT}
- {service: db, port: PORT, exclusive: true}
- {service: mapped, port: PORT, advertise: 203.0.113.7}
`, "PORT", port))})...)
		s.Env = append(s.Env, "ZKSIDECAR_ADVERTISE=")
		s.Start()
		s.AwaitPhase(api.Registered)
		if result := s.Command("drain", "--final", "--service=drained"); result.Status != 0 {
			t.Fatalf("%+v", result)
		}
		state := func() string {
			var all []string
			for _, h := range s.Status().Services {
				all = append(all, h.Name+" "+string(h.Phase)+" "+h.Address.Host())
			}
			slices.Sort(all)
			return strings.Join(all, ", ")
		}

		connectNetwork(t, "eth1", "10.0.1.5")
		ip(t, "route replace default dev eth1")
		relay.Cut()
		zktest.Eventually(t, "the sidecar has reconnected", func() bool { return s.Status().Session.Connections > 1 })
		holdsFor(t, severalLooks, "a second interface changes nothing", func() bool {
			return state() == "db registered 10.0.0.5, drained drained 10.0.0.5, mapped registered 203.0.113.7, orders registered 10.0.0.5"
		})

		ip(t, "link delete eth0", "link delete eth1")
		s.AwaitOutput("no longer has the advertised address")
		holdsFor(t, severalLooks/2, "a disconnected sidecar runs, and stays away from loopback", func() bool { return !strings.Contains(state(), "127.0.0.1") })
		connectNetwork(t, "eth2", "10.0.2.5")
		zktest.Eventually(t, "the services have moved", func() bool {
			return state() == "db unhealthy 10.0.0.5, drained drained 10.0.2.5, mapped registered 203.0.113.7, orders registered 10.0.2.5"
		})
		s.AwaitInstances("orders", "10.0.2.5:"+port)
		if result := s.Command("ready"); result.Status != 0 {
			t.Fatalf("%+v", result)
		}

		connectNetwork(t, "eth0", "10.0.0.5")
		zktest.Eventually(t, "the exclusive service is back, and no other has moved", func() bool {
			return state() == "db registered 10.0.0.5, drained drained 10.0.2.5, mapped registered 203.0.113.7, orders registered 10.0.2.5"
		})
	})
}

func TestASidecarExitsOnlyFromADeadNamespace(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		service := rig.StartService(t, "0.0.0.0")
		_, port, _ := net.SplitHostPort(service.Addr)
		s := rig.StartSidecar(t, "10.0.0.9:2181", "--service=orders", "--port", port)

		service.Kill()
		ip(t, "link set eth0 down", "link set far0 down")
		holdsFor(t, severalLooks, "the sidecar runs while its link is down", s.Running)

		ip(t, "link delete eth0")
		if status := s.Wait(); status != 1 || !strings.Contains(s.Output(), "network namespace has lost its interfaces") {
			t.Fatalf("the exit status is %d", status)
		}
	})
}
