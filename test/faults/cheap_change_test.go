//go:build faults

package faults

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestCheapChange(t *testing.T) {
	if server := os.Getenv("ZKTEST_SERVER"); server == "3.4" || server == "optimized" {
		t.Skip("the promise is for servers with persistent watches")
	}
	t.Parallel()
	const size, changes, timeout = 1000, 10, 30 * time.Second
	ensemble := zktest.Start(t, zktest.Options{Servers: 3, Config: []string{"syncLimit=25"}})
	o := zktest.Observe(t, ensemble.ConnectString())
	marks := registry.DefaultLayout.Marks("orders")
	for _, dir := range []string{providers, "/services/orders", marks} {
		o.Put(dir, "")
	}
	_, marksDir, _ := o.Conn.Exists(marks)
	host := func(n int) string { return fmt.Sprintf("127.1.%d.%d", n>>8, n&255) }
	provider := func(n int) string {
		return providers + "/" + url.QueryEscape(fmt.Sprintf("http://%s:80/orders?application=orders&group=zksidecar&interface=orders&side=provider"+
			"&timestamp=1767225600000&warmup=0&weight=100&zksidecar_marks=%s&seq=%010d", host(n), registry.MarksID(*marksDir), n))
	}
	curatorNode := func(n int) string { return fmt.Sprint("/services/orders/", n) }
	curatorData := func(n int) []byte {
		return fmt.Appendf(nil, `{"name":"orders","id":"%d","address":%q,"port":80}`, n, host(n))
	}
	create := func(path string, data []byte) any {
		return &zk.CreateRequest{Path: path, Data: data, Acl: zk.WorldACL(zk.PermAll)}
	}
	write := func(ops ...any) {
		if _, err := o.Conn.Multi(ops...); err != nil {
			t.Fatal(err)
		}
	}
	for n := 0; n < size; n += 100 {
		var ops []any
		for i := n; i < n+100; i++ {
			ops = append(ops, create(provider(i), nil), create(curatorNode(size+i), curatorData(size+i)))
		}
		write(ops...)
	}

	// The long timeout keeps the periodic comparison out of this test.
	w := &cluster{t: t, zk: ensemble, timers: defaultTimers}
	caller, instances := w.newHost("--session-timeout", timeout.String()), 2*size
	awaitCurrent := func() {
		zktest.Eventually(t, "the caller is current", func() bool { s := caller.orders(); return !s.Stale && len(s.Instances) == instances })
	}
	received := func() (bytes int) {
		caller.each(func(r *zktest.Relay) { bytes += r.Traffic().ReplyBytes })
		return bytes
	}
	awaitCurrent()
	first := received()
	if got := caller.Command("status").Stdout; !strings.Contains(got, "persistent watches") {
		t.Errorf("status says %s", got)
	}

	for _, kind := range []struct {
		what   string
		growth int
		ops    func(n int) []any
	}{
		{"a drain", -1, func(n int) []any {
			return []any{&zk.DeleteRequest{Path: provider(n), Version: -1}, create(fmt.Sprintf("%s/%s:80,drain,%010d", marks, host(n), n), nil)}
		}},
		{"a new provider", 1, func(n int) []any { return []any{create(provider(2*size+n), nil)} }},
		{"a crash", -1, func(n int) []any { return []any{&zk.DeleteRequest{Path: provider(changes + n), Version: -1}} }},
		{"a new Curator node", 1, func(n int) []any { return []any{create(curatorNode(3*size+n), curatorData(3*size+n))} }},
		{"the end of a Curator node", -1, func(n int) []any { return []any{&zk.DeleteRequest{Path: curatorNode(size + n), Version: -1}} }},
	} {
		var costs []int
		for n := range changes {
			before := received()
			write(kind.ops(n)...)
			instances += kind.growth
			awaitCurrent()
			costs = append(costs, received()-before)
		}
		// The median, since a ping or the sidecar's check of the servers may fall into any one change.
		slices.Sort(costs)
		t.Logf("%s cost %v bytes", kind.what, costs)
		if costs[changes/2] >= 1000 || costs[changes-1] > first/20 {
			t.Errorf("%s cost %v bytes", kind.what, costs)
		}
	}

	// A directory that has changed in the last fifth of the timeout may be listed again.
	time.Sleep(timeout/5 + 2*time.Second)
	before := received()
	leaderOf(t, ensemble).Kill()
	zktest.Eventually(t, "the caller has reconnected", func() bool {
		status := caller.Status().Session
		return status.Connections > 1 && status.State == session.Connected
	})
	awaitCurrent()
	t.Logf("the first reading cost %d bytes, and the change of leader %d", first, received()-before)
	if cost := received() - before; cost > first/20 {
		t.Errorf("the change of leader cost %d bytes, and the first reading %d", cost, first)
	}
}
