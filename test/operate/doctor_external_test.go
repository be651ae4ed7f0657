//go:build operate

package operate

import (
	"net"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestDoctorFindsChecksOfTheWrongHost(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		addr, chroot := zktest.Shared(t)
		connect := addr + chroot
		// The appliance at 10.0.0.9 is dead, and something on this host has the same port.
		_, port, _ := net.SplitHostPort(rig.StartService(t, ownAddress).Addr)
		dead := net.JoinHostPort("10.0.0.9", port)
		fooled := startWithoutDNS(t, connect, api.Registered, "--service=dead", "--advertise=10.0.0.9", "--port", port)
		wantFindings(t, fooled, "", "problem other-host: --external "+dead)
		cured := startWithoutDNS(t, connect, api.Unhealthy, "--service=cured", "--external", dead, "--check-timeout=100ms")
		wantFindings(t, cured, "", "problem registration: and --external")

		// A local route makes 10.0.7.9 answer, although no interface of this host has it.
		rig.Output(t, "ip", "route", "add", "local", "10.0.7.0/24", "dev", "lo")
		alive := rig.StartService(t, "10.0.7.9")
		unlisted := startWithoutDNS(t, connect, api.Unhealthy, alive.Flags("alive")...)
		wantFindings(t, unlisted, "", "problem other-host: Nothing listens there")
		wantFindings(t, startWithoutDNS(t, connect, api.Registered, "--service=right", "--external", alive.Addr), "")

		primary := startWithoutDNS(t, connect, api.Registered, rig.StartService(t, ownAddress).Flags("db", "--exclusive")...)
		wantFindings(t, startWithoutDNS(t, connect, api.Standby, rig.StartService(t, ownAddress).Flags("db", "--exclusive")...), "")
		startWithoutDNS(t, connect, api.Registered, rig.StartService(t, ownAddress).Flags("db")...)
		zktest.Eventually(t, "the primary sees the other instance", func() bool { return primary.Status().Services[0].Problem != "" })
		wantFindings(t, primary, "", "problem registration: every instance of the service --exclusive")
	})
}
