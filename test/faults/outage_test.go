//go:build faults

package faults

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestOutage(t *testing.T) {
	t.Parallel()
	w := newCluster(t, scaledTimers)
	w.leaderKilled()
	w.followerFrozen()
	w.quorumLost()
	w.ensembleDownAndConsumerRestarted()
	w.savedPeersAreForOutagesOnly()
}

func (w *cluster) leaderKilled() {
	leaderOf(w.t, w.zk).Kill()
	awaitServer(w.t, w.zk, "leader")
	w.must(w.zk.Start())
	w.repaired(time.Now(), "leader killed")
}

func (w *cluster) followerFrozen() {
	target := w.instances[0]
	for w.zk.Servers[target.server()] == leaderOf(w.t, w.zk) {
		before := target.Status().Session.Connections
		target.each((*zktest.Relay).Cut)
		zktest.Eventually(w.t, "it has moved", func() bool { return target.Status().Session.Connections > before })
	}
	frozen, before := w.zk.Servers[target.server()], target.Status().Session
	frozen.Freeze()
	w.throughout(2*w.session, "every instance is listed", w.sees())
	if after := target.Status().Session; after.ID != before.ID || after.Server == before.Server {
		w.t.Errorf("the session should have moved and survived: %+v, then %+v", before, after)
	}
	frozen.Thaw()
	w.must(w.zk.Start())
}

func (w *cluster) quorumLost() {
	w.zk.Servers[0].Kill()
	w.zk.Servers[1].Kill()
	w.awaitStale()
	w.throughout(w.session+time.Second, "every instance is listed", w.sees())
	w.must(w.zk.Start())
	w.repaired(time.Now(), "quorum lost")
}

func (w *cluster) awaitStale() {
	zktest.Eventually(w.t, "the consumer knows that it is stale", func() bool { return w.consumer.orders().Stale })
}

func (w *cluster) ensembleDownAndConsumerRestarted() {
	w.zk.Kill()
	w.awaitStale()
	w.throughout(w.session, "every instance is listed", w.sees())
	w.load.without(func() {
		w.consumer.Kill()
		w.consumer.Start()
	})
	w.throughout(2*w.session, "every instance is listed", w.sees())
	if result := w.instances[0].Command("drain"); result.Status != 1 {
		w.t.Errorf("a drain that ZooKeeper cannot confirm gave %+v", result)
	}
	w.command(w.instances[0].host, "resume")
	w.must(w.zk.Start())
	w.repaired(time.Now(), "ensemble down")
}

func (w *cluster) savedPeersAreForOutagesOnly() {
	gone, late := w.instances[0], w.newHost()
	late.AwaitInstances("orders", w.addrs()...)
	late.Stop()
	w.command(gone.host, "drain")
	late.Start()
	if got := late.Instances("orders"); !slices.Equal(got, w.addrs(gone)) {
		w.t.Errorf("with ZooKeeper up, the first answer is %v", got)
	}
	w.command(gone.host, "resume")
	gone.AwaitPhase(api.Registered)

	late.Stop()
	w.must(filepath.WalkDir(late.StateDir, func(path string, _ fs.DirEntry, _ error) error {
		return os.Chtimes(path, time.Time{}, time.Now().Add(-61*time.Minute))
	}))
	late.each((*zktest.Relay).Refuse)
	late.Start()
	if reply, err := late.Query("udp", "orders.zk.local", dns.TypeA); err != nil || reply.Rcode != dns.RcodeServerFailure {
		w.t.Errorf("peers from over an hour ago gave %v, %v", reply, err)
	}
}

func TestNoStampedeToEmpty(t *testing.T) {
	t.Parallel()
	w := newCluster(t, scaledTimers)
	early, late, never := w.instances[0], w.instances[1], w.instances[2]
	o := zktest.Observe(t, w.zk.ConnectString())

	// Everyone is cut off until expired, and the consumer is the first one back.
	for _, h := range w.hosts() {
		h.each((*zktest.Relay).Refuse)
	}
	zktest.Eventually(t, "the registry is empty", func() bool { return len(w.listed(o)) == 0 })
	w.awaitStale()
	healed := time.Now() // the hold starts between this and held
	w.consumer.each((*zktest.Relay).Heal)
	zktest.Eventually(t, "the consumer is back", func() bool { return !w.consumer.orders().Stale })
	held := time.Now()
	w.throughout(time.Second, "every instance is held", w.sees())

	// One that reappears is held no longer, so its drain takes effect.
	early.each((*zktest.Relay).Heal)
	late.each((*zktest.Relay).Heal)
	zktest.Eventually(t, "the consumer has seen two come back", func() bool {
		return len(slices.DeleteFunc(w.consumer.orders().Instances, func(in api.Instance) bool { return in.Held })) == 2
	})
	w.command(early.host, "drain")
	w.throughout(time.Until(healed.Add(w.hold-time.Second)), "the last is still held", w.sees(early))
	w.within(held, w.hold, "the hold ended", w.sees(early, never))

	// With no break in the session, an empty list takes effect.
	w.load.without(func() {
		w.command(late.host, "drain")
		if got := w.consumer.Instances("orders"); got != nil {
			t.Errorf("after the last drain: %v", got)
		}
		w.command(late.host, "resume")
		w.consumer.AwaitInstances("orders", late.service.Addr)
	})
}

func TestNoGhosts(t *testing.T) {
	t.Parallel()
	w := newCluster(t, scaledTimers)
	dead := w.instances[0]
	w.zk.Kill()
	w.awaitStale()

	began := time.Now()
	dead.Kill()
	w.load.crash(dead.service.Kill)
	// Probes are a tenth of the timeout apart, and one must fail at each end of it.
	w.within(began, w.session*12/10, "an instance that died in an outage left", w.sees(dead))
	if reply, err := w.consumer.Query("udp", "all.orders.zk.local", dns.TypeA); err != nil || len(reply.Answer) != 2 {
		t.Errorf("DNS gives %v, %v", reply, err)
	}

	// Something else takes the address, after it has been closed for longer than a restart takes.
	w.throughout(2*w.session, "it stays out", w.sees(dead))
	dead.service.Start()
	before := len(dead.service.RequestIDs())
	w.throughout(w.session, "the reused address is out", w.sees(dead))
	if n := len(dead.service.RequestIDs()) - before; n > 0 {
		t.Errorf("%d requests went to the reused address", n)
	}

	w.load.without(func() {
		w.instances[1].service.Kill()
		w.supervised().Kill()
		time.Sleep(w.session) // while only one of the two is known to be closed, that one is left out
		w.throughout(2*w.session, "the last peers stay", w.sees(dead))
		w.instances[1].service.Start()
		w.supervised().Start()
		dead.Start()
		w.must(w.zk.Start())
		w.repaired(time.Now(), "outage with deaths")
	})
	w.throughout(5*time.Second, "it is listed again once ZooKeeper lists it", w.sees())
}
