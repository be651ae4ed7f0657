//go:build dist

package dist

import (
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// ownAddress is that of the host which rig.OnOwnHost makes.
const ownAddress = "10.0.0.5"

// onDeployedHost runs body on a host of its own with ZooKeeper on port 2181, so
// that a file's command lines work as they are written.
func onDeployedHost(t *testing.T, body func(*testing.T, *zktest.Observer)) {
	rig.OnOwnHost(t, func(t *testing.T) {
		addr, _ := zktest.Shared(t)
		listener, err := net.Listen("tcp", ":2181")
		if err != nil {
			t.Fatal(err)
		}
		// The sidecars are killed by later cleanups, which run first.
		var copies sync.WaitGroup
		t.Cleanup(func() { listener.Close(); copies.Wait() })
		pass := func(to, from net.Conn) {
			copies.Go(func() { _, _ = io.Copy(to, from); to.Close() })
		}
		copies.Go(func() {
			for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
				if server, err := net.Dial("tcp", addr); err == nil {
					pass(server, client)
					pass(client, server)
				}
			}
		})
		body(t, zktest.Observe(t, addr))
	})
}

// program is how a deployment file starts its commands: behind prefix, with env.
type program struct {
	t           *testing.T
	prefix, env []string
}

func (p program) start(args ...string) *rig.Process {
	process := rig.NewProcess(p.t, slices.Concat(p.prefix, args)...)
	process.Env = p.env
	process.Start()
	return process
}

func (p program) succeeds(args ...string) bool { return p.start(args...).Wait() == 0 }

func (p program) mustRun(args ...string) {
	p.t.Helper()
	if !p.succeeds(args...) {
		p.t.Fatalf("%q failed", args)
	}
}

func awaitNodes(t *testing.T, zk *zktest.Observer, service string, n int) {
	t.Helper()
	zktest.Eventually(t, service+" has its nodes", func() bool { return len(zk.Children("/dubbo/"+service+"/providers")) == n })
}

func awaitOrders(t *testing.T, url string) {
	t.Helper()
	zktest.Eventually(t, url+" leads to orders", func() bool {
		_, body := rig.Fetch(t, http.MethodGet, url)
		return strings.HasPrefix(body, "orders at")
	})
}

// stopsInOrder sends SIGTERM to a sidecar that runs orders, which must outlive its node.
func stopsInOrder(t *testing.T, zk *zktest.Observer, sidecar *rig.Process) {
	t.Helper()
	sidecar.Signal(syscall.SIGTERM)
	awaitNodes(t, zk, "orders", 0)
	awaitOrders(t, "http://"+ownAddress+":8080/")
	if status := sidecar.Wait(); status != 0 {
		t.Errorf("the sidecar stopped with status %d", status)
	}
}

// stopTime is the longest that a sidecar with the default timers takes to stop.
func stopTime(t *testing.T, formats ...registry.Format) time.Duration {
	t.Helper()
	cfg, err := config.LoadGroups(config.Sources{LookupEnv: func(string) (string, bool) { return "", false }}, config.Stopping)
	if err != nil {
		t.Fatal(err)
	}
	return cfg.DrainDelay(config.Service{Service: registry.Service{Formats: formats}}) + cfg.StopTimeout
}
