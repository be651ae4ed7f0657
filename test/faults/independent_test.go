//go:build faults

package faults

import (
	"slices"
	"testing"

	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// site is a data centre. Other sites reach its ensemble through link.
type site struct {
	t     *testing.T
	name  string
	zk    *zktest.Ensemble
	link  *zktest.Relay
	other *site
}

func newSite(t *testing.T, name string) *site {
	zk := zktest.Start(t, zktest.Options{Config: []string{"maxSessionTimeout=180000"}})
	return &site{t: t, name: name, zk: zk, link: zktest.NewRelay(t, zk.ConnectString())}
}

func (s *site) sidecar(flags ...string) *rig.Sidecar {
	return rig.StartSidecar(s.t, s.zk.ConnectString(), append(flags, "--zone", s.name, "--ensemble", s.other.name+"="+s.other.link.Addr)...)
}

func (s *site) deploy(name string, ip int, flags ...string) *instance {
	service := rig.StartService(s.t, rig.Loopback(ip))
	return &instance{&host{Sidecar: s.sidecar(service.Flags(name, flags...)...)}, service}
}

func mustSucceed(t *testing.T, s *rig.Sidecar, command ...string) {
	t.Helper()
	if result := s.Command(command...); result.Status != 0 {
		t.Fatalf("%v: %+v", command, result)
	}
}

func awaitConnected(t *testing.T, s *rig.Sidecar, home, other bool) {
	t.Helper()
	zktest.Eventually(t, "the sidecar knows which ensembles it has", func() bool {
		all := s.Status().Ensembles
		return (all[0].Session.State == session.Connected) == home && (all[1].Session.State == session.Connected) == other
	})
}

func TestIndependent(t *testing.T) {
	t.Parallel()
	east, west := newSite(t, "east"), newSite(t, "west")
	east.other, west.other = west, east
	east1, west1, inBoth := east.deploy("orders", 11), west.deploy("orders", 12), east.deploy("orders", 13, "--register-in=west")
	billing := west.deploy("billing", 14)
	eastReports, westReports := east.deploy("reports", 18), west.deploy("reports", 19)
	eastCaller, westCaller := east.sidecar(), west.sidecar()
	for _, caller := range []*rig.Sidecar{eastCaller, westCaller} {
		caller.AwaitInstances("orders", east1.service.Addr, west1.service.Addr, inBoth.service.Addr)
		caller.AwaitInstances("billing", billing.service.Addr)
		caller.AwaitInstances("reports", eastReports.service.Addr, westReports.service.Addr)
	}
	eastCaller.AwaitInstances("west.orders", west1.service.Addr, inBoth.service.Addr)
	fromEast := rig.StartTraffic(t, "http://"+eastCaller.Proxy+"/orders/")
	fromWest := rig.StartTraffic(t, "http://"+westCaller.Proxy+"/orders/")
	rig.StartTraffic(t, "http://"+eastCaller.Proxy+"/billing/")
	fromEast.Expect(east1.service.Addr, inBoth.service.Addr)
	fromWest.Expect(west1.service.Addr)

	t.Log("Each side deploys while neither reaches the other's ensemble.")
	east.link.Stall()
	west.link.Stall()
	westReports.service.Kill()
	east2, west2 := east.deploy("orders", 15, "--register-in=west"), west.deploy("orders", 16)
	mustSucceed(t, east2.Sidecar, "ready", "--wait=1m")
	mustSucceed(t, west2.Sidecar, "ready", "--wait=1m")
	if status := inBoth.Stop(); status != 0 {
		t.Errorf("it stopped with status %d", status)
	}
	mustSucceed(t, west1.Sidecar, "drain")
	west1.service.Kill()
	awaitConnected(t, eastCaller, true, false)
	fromEast.Expect(east1.service.Addr, east2.service.Addr)        // although west still listed the stopped one
	eastCaller.AwaitInstances("reports", eastReports.service.Addr) // the probes drop the other side's only instance
	eastCaller.AwaitInstances("orders", east1.service.Addr, east2.service.Addr)
	fromWest.Expect(west2.service.Addr)

	t.Log("An upgrade and a new process go on from what is known of the lost ensemble.")
	eastCaller.Upgrade()
	if now := eastCaller.Instances("orders"); slices.Contains(now, inBoth.service.Addr) {
		t.Errorf("the stopped instance is back: %v", now)
	}
	restarted := rig.NewSidecar(t, "")
	restarted.Args = append(slices.Clone(eastCaller.Args), "--zk", east.zk.ConnectString(), "--state-dir", eastCaller.StateDir)
	restarted.Start()
	restarted.AwaitInstances("billing", billing.service.Addr)

	east.link.Heal()
	west.link.Heal()
	for _, caller := range []*rig.Sidecar{eastCaller, westCaller} {
		awaitConnected(t, caller, true, true)
	}
	eastCaller.AwaitInstances("west.orders", west2.service.Addr, east2.service.Addr)

	t.Log("Without its home ensemble, a side still learns of changes in the other, and uses its instances.")
	east.zk.Kill()
	awaitConnected(t, eastCaller, false, true)
	fromEast.Expect(east1.service.Addr, east2.service.Addr)
	east3 := east.deploy("orders", 17, "--register-in=west")
	eastCaller.AwaitInstances("west.orders", west2.service.Addr, east2.service.Addr, east3.service.Addr)
	for _, in := range []*instance{east2, east3} {
		in.service.SetHealthy(false)
	}
	eastCaller.AwaitInstances("orders", east1.service.Addr, west2.service.Addr)
	if err := east.zk.Start(); err != nil {
		t.Fatal(err)
	}
	awaitConnected(t, east1.Sidecar, true, true)
	mustSucceed(t, east1.Sidecar, "drain")
	eastCaller.AwaitInstances("orders", west2.service.Addr)
	fromEast.Expect(west2.service.Addr)
}
