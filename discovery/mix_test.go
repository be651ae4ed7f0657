//go:build !race

// The ZooKeeper library has a data race of its own when it restores its watches.

package discovery

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/test/zktest"
)

var (
	mixSeed  = flag.Uint64("seed", 1, "the seed of TestCallersEqualZooKeeperAfterChangesAndReconnects")
	mixSteps = flag.Int("steps", 150, "how many changes it makes")
)

// mix changes one service at random. Its maps are by the number of the instance.
type mix struct {
	*tracked
	random  *rand.Rand
	callers []*tracked
	// ports are open, because a caller drops a stale instance whose port is closed.
	ports []int
	// providers holds paths, curator statuses, and rules the paths of those that disable.
	providers, curator, rules map[int]string
	step                      int
}

// anotherCaller has a session and a relay of its own.
func (x *tracked) anotherCaller() *tracked {
	other := *x
	other.relay, other.catalog = zktest.NewRelay(x.t, x.server.Addr), catalog.New()
	return &other
}

func TestCallersEqualZooKeeperAfterChangesAndReconnects(t *testing.T) {
	m := &mix{tracked: prepare(t), random: rand.New(rand.NewPCG(*mixSeed, 0)), providers: map[int]string{}, curator: map[int]string{}, rules: map[int]string{}}
	m.opts.Hold = time.Millisecond
	for range 13 {
		instance := httptest.NewServer(nil)
		t.Cleanup(instance.Close)
		m.ports = append(m.ports, instance.Listener.Addr().(*net.TCPAddr).Port)
	}
	m.Put("/dubbo/orders/providers", "")
	m.Put("/services/orders", "")
	for i := range 3 {
		caller := m.anotherCaller()
		caller.relay.RefusePersistentWatches(i == 0)
		caller.start("orders")
		m.callers = append(m.callers, caller)
	}
	m.compare()
	for m.step = range *mixSteps {
		if m.random.IntN(5) == 0 {
			m.fault(m.callers[m.random.IntN(len(m.callers))].relay)
		}
		m.change(1 + m.random.IntN(12))
		if m.step%100 == 50 {
			m.overflowQueues()
		}
		if m.random.IntN(4) == 0 {
			m.compare()
		}
	}
	m.compare()
}

func (m *mix) fault(relay *zktest.Relay) {
	ops := []zktest.Op{zktest.OpExists, zktest.OpChildren, zktest.OpGetData, zktest.OpSetWatches, zktest.OpSync, zktest.OpAddWatch}
	switch m.random.IntN(6) {
	case 0:
		relay.Cut()
	case 1:
		relay.Refuse() // until the next comparison
	case 2:
		relay.LoseReply(ops[m.random.IntN(len(ops))])
	case 3:
		relay.Throttle(ops[m.random.IntN(len(ops))], 2)
	case 4: // it moves to a server of another version
		relay.RefusePersistentWatches(m.random.IntN(3) == 0)
		relay.Cut()
	default:
		if err := zktest.Expire(relay); err != nil {
			m.t.Fatal(err)
		}
	}
}

// at gives the text of a node for 127.0.0.1:80 the port of instance n.
func (m *mix) at(n int, text string) string {
	port := fmt.Sprint(m.ports[n])
	return strings.NewReplacer("%3A80%2F", "%3A"+port+"%2F", `"port":80`, `"port":`+port).Replace(text)
}

func (m *mix) change(n int) {
	const host = "127.0.0.1"
	toggle := func(paths map[int]string, path string) {
		if paths[n] == "" {
			paths[n] = path
			m.Put(path, "")
		} else {
			m.Remove(paths[n])
			delete(paths, n)
		}
	}
	next, spring := m.at(n, provider(host, fmt.Sprint("release=3.3.6&timestamp=", 1+m.step))), fmt.Sprint("/services/orders/", n)
	switch kind := m.random.IntN(20); {
	case kind == 0:
		m.Remove("/services/orders")
		m.Put("/services/orders", "")
		clear(m.curator)
	case kind < 3:
		toggle(m.rules, m.at(n, override(host, "disabled=true")))
	case kind < 6 && m.providers[n] != "":
		m.swap(next, m.providers[n])
		m.providers[n] = next
	case kind < 12:
		toggle(m.providers, next)
	case kind < 14 && m.curator[n] != "":
		m.Remove(spring)
		delete(m.curator, n)
	default:
		m.curator[n] = []string{"UP", "OUT_OF_SERVICE"}[m.random.IntN(2)]
		m.Put(spring, m.at(n, springNode(host, m.curator[n])))
	}
}

// overflowQueues makes more changes in one transaction than a cache keeps, around one that lasts.
func (m *mix) overflowQueues() {
	var ops []any
	for n := range 1100 {
		for _, dir := range []string{"/dubbo/orders/providers/", "/services/orders/"} {
			path := fmt.Sprint(m.Chroot, dir, "passing", n)
			ops = append(ops, &zk.CreateRequest{Path: path, Acl: zk.WorldACL(zk.PermAll)}, &zk.DeleteRequest{Path: path, Version: -1})
		}
	}
	if path := m.providers[0]; path == "" {
		m.providers[0] = m.at(0, provider("127.0.0.1", "weight=1"))
		ops = append(ops, &zk.CreateRequest{Path: m.Chroot + m.providers[0], Acl: zk.WorldACL(zk.PermAll)})
	} else {
		delete(m.providers, 0)
		ops = append(ops, &zk.DeleteRequest{Path: m.Chroot + path, Version: -1})
	}
	for _, n := range slices.Sorted(maps.Keys(m.curator)) {
		m.curator[n] = "UP"
		ops = append(ops, &zk.SetDataRequest{Path: fmt.Sprint(m.Chroot, "/services/orders/", n), Data: []byte(m.at(n, springNode("127.0.0.1", "UP"))), Version: -1})
	}
	if _, err := m.Conn.Multi(ops...); err != nil {
		m.t.Fatal(err)
	}
	m.compare()
}

// compare waits for less time than the periodic comparison needs, so events must do the work.
func (m *mix) compare() {
	var want []int
	for n := range m.ports {
		for _, serves := range []bool{m.providers[n] != "", m.curator[n] == "UP"} {
			if serves && m.rules[n] == "" {
				want = append(want, n)
			}
		}
	}
	for _, caller := range m.callers {
		caller.relay.Heal()
	}
	for i, caller := range m.callers {
		var got []int
		for end := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
			if snap := caller.catalog.Snapshot("orders"); snap != nil && !snap.Stale() && snap.Unreadable == 0 {
				got = nil
				for _, e := range snap.Endpoints {
					got = append(got, slices.Index(m.ports, int(e.Port)))
				}
				if slices.Equal(slices.Sorted(slices.Values(got)), want) {
					break
				}
			}
			if time.Now().After(end) {
				m.t.Fatalf("at step %d, ZooKeeper has %v, and the last live list of caller %d was %v", m.step, want, i, got)
			}
		}
	}
}
