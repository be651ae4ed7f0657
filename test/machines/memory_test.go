//go:build machines

package machines

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
)

// The cap also counts the kernel's queues and the service's own process, and GOMEMLIMIT is not set.
// The emulated link is slow, so test/faults has the larger numbers of readers.
func TestSlowReadersStayBelowAMemoryCap(t *testing.T) {
	zk := newRegistry(t)
	rig.ServeLarge(t, zk.Observer, outsideIP)
	onCleanup(t, "journalctl --unit capped --lines 40 --output cat; systemctl kill --signal KILL capped; systemctl reset-failed capped")
	sh(t, fmt.Sprintf(`systemd-run --unit capped --property MemoryMax=128M --property MemorySwapMax=0 --property LimitNOFILE=10000 \
		%[1]s run --zk %[2]s --dns off --dns-forward off --proxy off --admin 127.0.0.1:9100 --connect-timeout 1m --session-timeout 40s \
		--upstream large-http=%[3]s:9101 --upstream large-h2c=%[3]s:9102 --upstream large-dubbo=%[3]s:9103 \
		--service capped --advertise %[3]s --port 9104 --check /health --check-timeout 1m -- %[4]s -listen :9104`,
		install(t, "cmd/zksidecar"), zk.connect, guestIP, install(t, "examples/orders")))
	zk.awaitInstances("capped", guestIP+":9104")
	node := zk.Children("/dubbo/capped/providers")

	one, two := rig.NewClient(t, false), rig.NewClient(t, true)
	for _, c := range []struct {
		name, method, target string
		readers              int
		client               *http.Client
	}{
		{"HTTP/2", "GET", ":9102/", 600, two},
		{"HTTP/1", "GET", ":9101/", 160, one},
		{"Dubbo", "POST", ":9103/list", 14, one},
	} {
		readers := rig.StartSlowReaders(t, c.readers, c.method, "http://"+guestIP+c.target, func() *http.Client { return c.client })
		used := sh(t, "cd /sys/fs/cgroup/system.slice/capped.service; cat memory.current memory.peak | xargs; grep -E '^(anon|sock) ' memory.stat | xargs")
		t.Logf("%s: %d got a response, %d were refused, and %d failed. Now and at most: %s", c.name, len(readers.Open), readers.Refused, len(readers.Failed), used)
		if len(readers.Open) == 0 || readers.Refused == 0 {
			t.Errorf("%s: %+v", c.name, readers)
		}
		readers.Leave()
		awaitOutput(t, "curl -s 127.0.0.1:9100/metrics | grep -c '^zksidecar_proxy_open_requests.* [1-9]' || true", "0")
	}
	wantText(t, sh(t, "cat /sys/fs/cgroup/system.slice/capped.service/memory.events"), "oom_kill 0")
	if now := zk.Children("/dubbo/capped/providers"); len(now) != 1 || now[0] != node[0] {
		t.Errorf("the service's node was %v, and is now %v", node, now)
	}
}
