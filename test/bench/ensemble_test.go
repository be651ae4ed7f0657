//go:build bench

package bench

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// ring is a fleet in which each sidecar registers one service and follows the next five.
type ring struct {
	t        *testing.T
	zk       string
	relay    *zktest.Relay
	services []*rig.Service
	sidecars []*rig.Sidecar
}

const (
	ringSize, ringFollows = 8, 5
	// ringTimeout is a fifth of the default, so slow comparisons come five times as often.
	ringTimeout = 2 * time.Second
)

func ringService(n int) string { return rig.FleetService(n % ringSize) }

func startRing(t *testing.T, binary, addr, chroot string) *ring {
	r := &ring{t: t, zk: addr + chroot, relay: zktest.NewRelay(t, addr)}
	for n := range ringSize {
		service := rig.StartService(t, "127.0.0.1")
		s := rig.NewSidecar(t, r.relay.Addr+chroot, service.Flags(ringService(n), "--session-timeout="+ringTimeout.String(), "--drain-delay=0s")...)
		s.Args[0] = binary
		s.Start()
		r.services, r.sidecars = append(r.services, service), append(r.sidecars, s)
	}
	for n, s := range r.sidecars {
		s.AwaitPhase(api.Registered)
		for i := n + 1; i <= n+ringFollows; i++ {
			s.AwaitInstances(ringService(i), r.services[i%ringSize].Addr)
		}
	}
	return r
}

func (r *ring) command(args ...string) {
	if result := rig.Run(r.t, append(args, "--zk", r.zk)...); result.Status != 0 {
		r.t.Fatalf("%v: %+v", args, result)
	}
}

// requests counts what the ring's sidecars have sent, pings aside.
func (r *ring) requests() (reads, writes int) {
	for op, count := range r.relay.Traffic().Requests {
		switch op {
		case zktest.OpPing:
		case zktest.OpCreate, zktest.OpDelete, zktest.OpSetData, zktest.OpMulti:
			writes += count
		default:
			reads += count
		}
	}
	return reads, writes
}

func perSidecar(total int) string { return fmt.Sprintf("%.1f", float64(total)/ringSize) }

func TestScaleEnsembleAtRest(t *testing.T) {
	// Comparisons are 3 to 6 timeouts apart.
	const periods, period = 2, ringTimeout * 9 / 2
	rows := [][]string{{"Sidecar", "Nodes", "Bytes", "Watches", "Writes to start", "Reads in 45 s", "Writes at rest"}}
	var rings []*ring
	for _, variant := range []struct {
		name, binary string
		policies     bool
	}{{"The last release", rig.Released(t, rig.LastRelease), false}, {"Without policies", rig.Binary(t), false}, {"With a policy on every service", rig.Binary(t), true}} {
		addr, chroot := zktest.Shared(t)
		counters := func() (values []int) {
			report := (&zktest.Server{Addr: addr}).Ask("mntr")
			for _, name := range []string{"zk_znode_count\t", "zk_approximate_data_size\t", "zk_watch_count\t"} {
				values = append(values, int(figure(t, report, name)))
			}
			return values
		}
		before := counters()
		r := startRing(t, variant.binary, addr, chroot)
		for n := range ringSize {
			if variant.policies {
				r.command("policy", "set", ringService(n), "response-timeout=2s")
			}
		}
		time.Sleep(fleet.AnnounceInterval + time.Second)
		row := []string{variant.name}
		for i, after := range counters() {
			row = append(row, perSidecar(after-before[i]))
		}
		_, writes := r.requests()
		rows, rings = append(rows, append(row, perSidecar(writes))), append(rings, r)
	}
	reads, writes := make([]int, len(rings)), make([]int, len(rings))
	for i, r := range rings {
		reads[i], writes[i] = r.requests()
	}
	time.Sleep(periods * period)
	for i, r := range rings {
		readsAfter, writesAfter := r.requests()
		rows[i+1] = append(rows[i+1], perSidecar((readsAfter-reads[i])/periods), perSidecar(writesAfter-writes[i]))
	}
	printTable("What one sidecar costs the ensemble", rows)
}

func TestScaleEnsembleEvents(t *testing.T) {
	addr, chroot := zktest.Shared(t)
	service, provider := rig.StartOrders(t, addr+chroot, "127.0.0.1")
	other, _ := rig.StartOrders(t, addr+chroot, "127.0.0.1")
	// A session this long makes no slow comparison while the test runs.
	follower, bystander := &ring{t: t, zk: addr + chroot, relay: zktest.NewRelay(t, addr)}, &ring{relay: zktest.NewRelay(t, addr)}
	rig.StartSidecar(t, follower.relay.Addr+chroot, "--session-timeout=1m").AwaitInstances("orders", service.Addr, other.Addr)
	rig.StartSidecar(t, bystander.relay.Addr+chroot, "--session-timeout=1m")
	time.Sleep(fleet.AnnounceInterval + time.Second)

	rows := [][]string{{"Event", "Reads by each follower", "Reads by every other sidecar"}}
	event := func(name string, cause func()) {
		followerBefore, _ := follower.requests()
		bystanderBefore, _ := bystander.requests()
		cause()
		time.Sleep(time.Second)
		followerAfter, _ := follower.requests()
		bystanderAfter, _ := bystander.requests()
		rows = append(rows, []string{name, strconv.Itoa(followerAfter - followerBefore), strconv.Itoa(bystanderAfter - bystanderBefore)})
	}
	event("An instance fails its checks", func() { service.SetHealthy(false); provider.AwaitPhase(api.Unhealthy) })
	event("It recovers", func() { service.SetHealthy(true); provider.AwaitPhase(api.Registered) })
	event("`disable`", func() { follower.command("disable", "orders", service.Addr) })
	event("`enable`", func() { follower.command("enable", "orders", service.Addr) })
	event("The service gets a policy", func() { follower.command("policy", "set", "orders", "sticky=source") })
	event("Its policy changes", func() { follower.command("policy", "set", "orders", "sticky=cookie") })
	event("A sidecar starts", func() { rig.StartSidecar(t, addr+chroot) })
	printTable("What one event costs the ensemble", rows)
}
