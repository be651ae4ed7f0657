//go:build faults

package faults

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// relayed is a sidecar that reaches the shared server through a relay of its own.
type relayed struct {
	*rig.Sidecar
	relay *zktest.Relay
}

func newRelayed(t *testing.T, connect string, flags ...string) relayed {
	addr, chroot, _ := strings.Cut(connect, "/")
	relay := zktest.NewRelay(t, addr)
	return relayed{rig.NewSidecar(t, relay.Addr+"/"+chroot, flags...), relay}
}

func (s relayed) phase() api.Phase { return s.Status().Services[0].Phase }

// database is a Redis server and its sidecar.
type database struct {
	relayed
	redis      *rig.Process
	addr, file string
}

func newDatabase(t *testing.T, connect string) *database {
	port := strconv.Itoa(zktest.Port(t))
	db := &database{addr: net.JoinHostPort("127.0.0.1", port), file: rig.TempFile(t, "sidecar.yaml", "weight: 100")}
	db.redis = rig.NewProcess(t, zktest.NeedProgram(t, "redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir())
	db.redis.Start()
	db.relayed = newRelayed(t, connect, "--config", db.file, "--service=db", "--protocol=tcp", "--format=both", "--exclusive", "--port", port)
	return db
}

func succeed(t *testing.T, result rig.Result) {
	t.Helper()
	if result.Status != 0 {
		t.Fatalf("%+v", result)
	}
}

// failover is three exclusive Redis servers, and a pool that writes through a caller.
type failover struct {
	*cluster
	connect, upstream string
	dbs               []*database
	primary           *database
	caller            relayed
	pool              *redisPool
}

// startFailover gives the first primary's sidecar some more flags, for its first start only.
func startFailover(t *testing.T, connect string, firstFlags ...string) *failover {
	f := &failover{cluster: &cluster{timers: defaultTimers, t: t, tolerance: time.Second, lag: startLagMeter(t)}, connect: connect, upstream: zktest.Addr(t)}
	f.dbs = []*database{newDatabase(t, connect), newDatabase(t, connect), newDatabase(t, connect)}
	f.primary = f.dbs[0]
	args := f.primary.Args
	f.primary.Args = slices.Concat(args, firstFlags)
	f.primary.Start()
	f.primary.AwaitPhase(api.Registered)
	f.primary.Args = args
	// These servers share no data, and each may take over from any other.
	succeed(t, rig.Run(t, "policy", "set", "db", "failback=on", "--zk", connect))
	o := zktest.Observe(t, connect)
	watchForTwoNodes(t, o, "/dubbo/db/providers")
	watchForTwoNodes(t, o, "/services/db")
	f.caller = newRelayed(t, connect, "--upstream", "db=tcp://"+f.upstream)
	for _, s := range []relayed{f.dbs[1].relayed, f.dbs[2].relayed, f.caller} {
		s.Start()
	}
	for _, db := range f.dbs[1:] {
		db.AwaitPhase(api.Standby)
	}
	if marks := o.Children(registry.DefaultLayout.Marks("db")); strings.Count(fmt.Sprint(marks), ",standby,") != 2 {
		t.Errorf("the marks are %v", marks)
	}
	f.startPool()
	return f
}

func (f *failover) startPool() {
	f.pool = startRedisPool(f.t, f.upstream)
	f.pool.awaitWritesTo(f.t, f.primary.addr)
}

func (f *failover) stays(what string, act func()) {
	f.t.Helper()
	act()
	f.primary.AwaitPhase(api.Registered)
	f.pool.awaitWritesTo(f.t, f.primary.addr)
	if broken, _ := f.pool.takeCounts(); broken > 0 {
		f.t.Errorf("%s broke %d connections", what, broken)
	}
}

// moves causes a failover, and then repairs the old primary, which must stand by.
func (f *failover) moves(what string, bound time.Duration, fault, repair func(old *database)) {
	f.t.Helper()
	old, began := f.primary, time.Now()
	fault(old)
	f.within(began, bound, what+": a new primary", func() bool {
		listed := f.caller.Instances("db")
		i := slices.IndexFunc(f.dbs, func(db *database) bool { return slices.Equal(listed, []string{db.addr}) })
		f.primary = f.dbs[max(i, 0)]
		return i >= 0 && f.primary != old
	})
	f.pool.awaitWritesTo(f.t, f.primary.addr)
	_, gap := f.pool.takeCounts()
	f.t.Logf("%s: no write for %v", what, gap)
	f.stays("the return after "+what, func() {
		repair(old)
		old.AwaitPhase(api.Standby)
	})
	f.pool.checkOneServerAtATime(f.t)
}

func (f *failover) command(args ...string) func(*database) {
	return func(db *database) { succeed(f.t, db.Command(args...)) }
}

// order does not wait for the command, which lasts for the drain delay. The primary moves before that.
func (f *failover) order(args ...string) func(*database) {
	return func(db *database) {
		rig.NewProcess(f.t, slices.Concat([]string{rig.Binary(f.t)}, args, []string{"--admin", db.Admin})...).Start()
	}
}

func (f *failover) override(verb string) func(*database) {
	return func(db *database) { succeed(f.t, rig.Run(f.t, verb, "--zk", f.connect, "db", db.addr)) }
}

// atOnce is the bound of a failover that waits for no timer.
const atOnce = time.Second

func TestOnePrimary(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T, string){
		"orders": onePrimaryOrders, "crashes": onePrimaryCrashes, "silence": onePrimarySilence, "caller": onePrimaryCaller, "no way back": onePrimaryNoWayBack,
	})
}

func onePrimaryOrders(t *testing.T, connect string) {
	f := startFailover(t, connect)
	f.stays("a reload", func() {
		f.must(os.WriteFile(f.primary.file, []byte("weight: 7"), 0o600))
		f.command("reload")(f.primary)
		zktest.Eventually(t, "the weight is 7", func() bool {
			db, _ := f.caller.Service("db") // a failure shows as no instances
			return len(db.Instances) == 1 && db.Instances[0].Weight == 7
		})
	})
	f.moves("drain", atOnce, f.order("drain"), f.command("resume"))
	f.moves("maintenance", atOnce, f.order("maint", "on"), f.command("maint", "off"))
	f.moves("disable", atOnce, f.override("disable"), f.override("enable"))
	f.moves("the sidecar stops", atOnce, func(db *database) { db.Signal(syscall.SIGTERM) }, func(db *database) {
		db.Kill() // in its drain delay
		db.Start()
	})
}

func onePrimaryCrashes(t *testing.T, connect string) {
	// The first session is long, so that the first restart is within it on any machine.
	f := startFailover(t, connect, "--session-timeout=50s")
	f.stays("a quick restart", func() {
		f.primary.Kill()
		f.primary.Start()
	})
	f.moves("Redis dies", fall*f.interval+time.Second, func(db *database) { db.redis.Kill() }, func(db *database) { db.redis.Start() })
	f.moves("the sidecar dies", f.session+zkTick, func(db *database) { db.Kill() }, func(db *database) { db.Start() })
}

func onePrimarySilence(t *testing.T, connect string) {
	f := startFailover(t, connect)
	f.moves("a partition", f.session+zkTick, func(db *database) { db.relay.Stall() }, func(db *database) { db.relay.Heal() })
	f.moves("the sidecar freezes", f.session+zkTick, func(db *database) { db.Signal(syscall.SIGSTOP) }, func(db *database) { db.Signal(syscall.SIGCONT) })
}

func onePrimaryCaller(t *testing.T, connect string) {
	f := startFailover(t, connect)
	f.stays("an upgrade of every sidecar", func() {
		for _, db := range f.dbs {
			rig.AwaitExit(t, db.Upgrade())
		}
	})
	// With this policy, a caller that is cut off keeps the old primary until it reaches ZooKeeper again.
	succeed(t, rig.Run(t, "policy", "set", "db", "primary-in-outage=keep", "--zk", connect))
	zktest.Eventually(t, "the caller has the policy", func() bool {
		db, _ := f.caller.Service("db") // a failure shows as no policy
		return db.Policy != nil && len(db.Policy.Keys) == 2
	})
	f.moves("the caller is cut off", time.Minute, func(old *database) {
		f.caller.relay.Refuse()
		f.order("drain")(old)
		zktest.Eventually(t, "another is the primary", func() bool {
			return slices.ContainsFunc(f.dbs, func(db *database) bool { return db != old && db.phase() == api.Registered })
		})
		f.pool.awaitWritesTo(t, old.addr)
		f.must(zktest.Expire(f.caller.relay))
	}, f.command("resume"))

	f.pool.stop()
	f.caller.Stop()
	f.caller.relay.Refuse()
	f.caller.Start()
	f.caller.AwaitOutput("serving saved peers")
	if saved := f.caller.Instances("db"); len(saved) > 0 {
		t.Errorf("a caller that starts without ZooKeeper uses %v", saved)
	}

	// The process that an upgrade has replaced still holds the pool's tunnels, and must cut them.
	f.caller.relay.Heal()
	f.startPool()
	f.stays("an upgrade of the caller", func() { f.caller.Upgrade() })
	f.moves("drain after upgrades", atOnce, f.order("drain"), f.command("resume"))
}

// onePrimaryNoWayBack leaves the service without a primary in the ways after which callers
// go on using an ordinary instance.
func onePrimaryNoWayBack(t *testing.T, connect string) {
	var services []*rig.Service
	var sidecars []relayed
	for i, phase := range []api.Phase{api.Registered, api.Standby} {
		services = append(services, rig.StartService(t, rig.Loopback(11+i)))
		sidecars = append(sidecars, newRelayed(t, connect, services[i].Flags("orders", "--exclusive")...))
		sidecars[i].Start()
		sidecars[i].AwaitPhase(phase)
	}
	succeed(t, rig.Run(t, "policy", "set", "orders", "failback=on", "--zk", connect))
	caller := newRelayed(t, connect, "--hold=10m")
	caller.Start()
	caller.AwaitInstances("orders", services[0].Addr)
	hasNone := func(after string) {
		t.Helper()
		zktest.Eventually(t, "none is listed after "+after, func() bool {
			orders, err := caller.Service("orders")
			return err == nil && !orders.Stale && len(orders.Instances) == 0
		})
		if status, body := caller.Get("/orders/"); status != http.StatusServiceUnavailable {
			t.Errorf("after %s: %d %s", after, status, body)
		}
	}

	services[0].SetHealthy(false)
	caller.AwaitInstances("orders", services[1].Addr)
	services[1].SetHealthy(false)
	sidecars[1].AwaitPhase(api.Unhealthy)
	hasNone("both failed together")

	services[0].SetHealthy(true)
	caller.AwaitInstances("orders", services[0].Addr)
	// The caller misses a successor that comes and goes, and so must not hold the primary that it knew.
	caller.relay.Refuse()
	sidecars[0].Kill()
	if err := zktest.Expire(sidecars[0].relay); err != nil {
		t.Fatal(err)
	}
	services[1].SetHealthy(true)
	sidecars[1].AwaitPhase(api.Registered)
	sidecars[1].Kill()
	if err := zktest.Expire(sidecars[1].relay, caller.relay); err != nil {
		t.Fatal(err)
	}
	hasNone("the caller lost its session")
}
