//go:build faults

package faults

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

const (
	providers = "/dubbo/orders/providers"
	zkTick    = 200 * time.Millisecond
	fall      = 3
)

// timers are the settings that the bounds are made of.
type timers struct {
	session, interval, timeout, drainDelay, hold time.Duration
}

var (
	scaledTimers  = timers{3 * time.Second, 200 * time.Millisecond, time.Second, 500 * time.Millisecond, 8 * time.Second}
	defaultTimers = timers{10 * time.Second, time.Second, 2 * time.Second, 5 * time.Second, time.Minute}
)

func (tm timers) flags() []string {
	if tm == defaultTimers {
		return nil
	}
	return []string{
		"--session-timeout", tm.session.String(), "--check-interval", tm.interval.String(), "--check-timeout", tm.timeout.String(),
		"--drain-delay", tm.drainDelay.String(), "--hold", tm.hold.String(),
	}
}

// cluster is an ensemble, three instances of orders, and a consumer under load.
type cluster struct {
	timers
	t         *testing.T
	zk        *zktest.Ensemble
	instances []*instance
	consumer  *host
	load      *load
	// tolerance is added to every bound, for the ensembles of other tests that are
	// starting on the same cores.
	tolerance time.Duration
	lag       *lagMeter
}

// host is a sidecar with a relay of its own to each server.
type host struct {
	*rig.Sidecar
	relays []*zktest.Relay
}

type instance struct {
	*host
	service *rig.Service
}

// newCluster starts everything. The last of the instances is supervised by its
// sidecar, and the others run beside theirs. The load is checked when the test ends.
func newCluster(t *testing.T, tm timers) *cluster {
	w := &cluster{timers: tm, t: t, tolerance: time.Second, lag: startLagMeter(t)}
	// With the usual 2 s, a server that a busy machine delays is dropped from the quorum.
	w.zk = zktest.Start(t, zktest.Options{Servers: 3, Config: []string{"syncLimit=25", "maxSessionTimeout=180000"}})
	for i := range 3 {
		service := rig.NewService(t, rig.Loopback(11+i))
		flags := service.Flags("orders")
		if i == 2 {
			flags = slices.Concat(flags, []string{"--"}, service.Args)
		} else {
			service.Start()
		}
		w.instances = append(w.instances, &instance{w.newHost(flags...), service})
	}
	w.consumer = w.newHost()
	w.consumer.AwaitInstances("orders", w.addrs()...)
	w.load = startLoad(w)
	return w
}

func (w *cluster) newHost(flags ...string) *host {
	h := &host{}
	var addrs []string
	for _, server := range w.zk.Servers {
		relay := zktest.NewRelay(w.t, server.Addr)
		h.relays, addrs = append(h.relays, relay), append(addrs, relay.Addr)
	}
	h.Sidecar = rig.StartSidecar(w.t, strings.Join(addrs, ","), slices.Concat(w.flags(), flags)...)
	return h
}

func (w *cluster) supervised() *instance { return w.instances[2] }

func (w *cluster) hosts() []*host {
	return []*host{w.instances[0].host, w.instances[1].host, w.instances[2].host, w.consumer}
}

// addrs lists the services' addresses, sorted, but for some.
func (w *cluster) addrs(but ...*instance) (addrs []string) {
	for _, in := range w.instances {
		if !slices.Contains(but, in) {
			addrs = append(addrs, in.service.Addr)
		}
	}
	slices.Sort(addrs)
	return addrs
}

func (h *host) each(do func(*zktest.Relay)) {
	for _, relay := range h.relays {
		do(relay)
	}
}

// awaitServer returns the index of a server in that mode. One look is not enough,
// since a busy server may not answer in time.
func awaitServer(t *testing.T, zk *zktest.Ensemble, mode string) (index int) {
	t.Helper()
	zktest.Eventually(t, "there is a "+mode, func() bool {
		index = slices.IndexFunc(zk.Servers, func(s *zktest.Server) bool { return s.Mode() == mode })
		return index >= 0
	})
	return index
}

func leaderOf(t *testing.T, zk *zktest.Ensemble) *zktest.Server {
	t.Helper()
	return zk.Servers[awaitServer(t, zk, "leader")]
}

// server is the index of the server that the sidecar is connected to.
func (h *host) server() int {
	addr := h.Status().Session.Server
	return slices.IndexFunc(h.relays, func(r *zktest.Relay) bool { return r.Addr == addr })
}

// writes counts the requests that have changed ZooKeeper, or tried to.
func (h *host) writes() (n int) {
	h.each(func(r *zktest.Relay) {
		ops := r.Traffic().Requests
		n += ops[zktest.OpCreate] + ops[zktest.OpDelete] + ops[zktest.OpSetData] + ops[zktest.OpMulti]
	})
	return n
}

func (h *host) orders() api.Service {
	service, _ := h.Service("orders") // a failure shows as no instances
	return service
}

func (w *cluster) expire(hosts ...*host) {
	var relays []*zktest.Relay
	for _, h := range hosts {
		relays = append(relays, h.relays...)
	}
	w.must(zktest.Expire(relays...))
}

func (w *cluster) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *cluster) command(h *host, args ...string) {
	w.t.Helper()
	if result := h.Command(args...); result.Status != 0 {
		w.t.Fatalf("%v: %+v", args, result)
	}
}

// within waits for a condition, and fails if it comes later than bound after since.
func (w *cluster) within(since time.Time, bound time.Duration, what string, holds func() bool) {
	w.t.Helper()
	zktest.Eventually(w.t, what, holds)
	took, lag := time.Since(since).Round(time.Millisecond), w.lag.since(since).Round(time.Millisecond)
	w.t.Logf("%s after %v (bound %v, the machine's lag %v)", what, took, bound, lag)
	if took > bound+w.tolerance+lag {
		w.t.Errorf("%s only after %v, and the bound is %v", what, took, bound)
	}
}

// throughout fails if a condition ceases to hold at any time within d.
func (w *cluster) throughout(d time.Duration, what string, holds func() bool) {
	w.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		if !holds() {
			w.t.Fatalf("it should stay so that %s", what)
		}
	}
}

// sees is the condition that the consumer lists every instance but some.
func (w *cluster) sees(but ...*instance) func() bool {
	return func() bool { return slices.Equal(w.consumer.Instances("orders"), w.addrs(but...)) }
}

// listed returns the address in each node, as a client of our own reads them.
func (w *cluster) listed(o *zktest.Observer) (addrs []string) {
	_, _ = o.Conn.Sync("/") // if this fails so does the listing
	children, _, _ := o.Conn.Children(providers)
	for _, child := range children {
		in, err := format.ParseProvider(child)
		w.must(err)
		addrs = append(addrs, in.HostPort())
	}
	slices.Sort(addrs)
	return addrs
}

// repaired waits until each instance has exactly one node, owned by the session
// that its sidecar has now, and checks that against the bound of the Repair promise.
func (w *cluster) repaired(since time.Time, fault string) {
	w.t.Helper()
	o := zktest.Observe(w.t, w.zk.ConnectString())
	defer o.Conn.Close()
	w.within(since, w.session+5*time.Second, fault+": one node each", func() bool {
		if !slices.Equal(w.listed(o), w.addrs()) {
			return false
		}
		var owners []string
		children, _, _ := o.Conn.Children(providers)
		for _, child := range children {
			if _, stat, err := o.Conn.Exists(providers + "/" + child); err == nil {
				owners = append(owners, fmt.Sprintf("%#x", uint64(stat.EphemeralOwner)))
			}
		}
		return !slices.ContainsFunc(w.instances, func(in *instance) bool {
			zk := in.Status().Session
			return zk.State != session.Connected || !slices.Contains(owners, zk.ID)
		})
	})
	w.settled()
}

// settled waits until every sidecar's snapshot is live and lists every instance.
func (w *cluster) settled() {
	w.t.Helper()
	for _, h := range w.hosts() {
		zktest.Eventually(w.t, "the snapshot is live and whole", func() bool {
			orders := h.orders()
			return !orders.Stale && slices.Equal(h.Instances("orders"), w.addrs()) &&
				!slices.ContainsFunc(orders.Instances, func(in api.Instance) bool { return in.Held })
		})
	}
}
