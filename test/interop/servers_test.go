//go:build interop

package interop

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// runOK runs a command that must succeed, and returns what it printed.
func runOK(t *testing.T, connect, line string) string {
	t.Helper()
	got := rig.Run(t, append([]string{"--zk", connect, "--session-timeout=60s"}, strings.Fields(line)...)...)
	if got.Status != 0 {
		t.Errorf("%s: %+v", line, got)
	}
	return strings.TrimSpace(got.Stdout)
}

func TestOldestZooKeeper(t *testing.T) {
	t.Parallel()
	s := withDigest(t, zktest.Options{ClassPath: classPath(t, "zookeeper34")})
	sidecar := s.checkSidecar(t, rig.StartService(t, "127.0.0.11"))
	s.checkCommands(t)
	s.checkRegistrationByApplication(t)
	s.checkNodes(t, chroot)
	// The server closes the connection once, when it is first asked for a container.
	if got := sidecar.Status().Session; got.Connections > 2 || len(s.root.Children(chroot+"/services/orders")) != 1 {
		t.Errorf("the session is %+v, and Curator's directory holds %v", got, s.root.Children(chroot+"/services/orders"))
	}
	for line, want := range map[string]string{"node create --container /c": "no container nodes", "node create --ttl=1h /t": "no TTL nodes"} {
		if p := s.command(t, line, s.flags); p.Wait() != 1 || !strings.Contains(p.Output(), want) {
			t.Errorf("%s: %s", line, p.Output())
		}
	}
}

func TestOldestZooKeeperInTwoEnsembles(t *testing.T) {
	t.Parallel()
	oldest := classPath(t, "zookeeper34")
	pair := zktest.Start(t, zktest.Options{Servers: 2, ClassPath: oldest})
	single := zktest.Start(t, zktest.Options{ClassPath: oldest}).ConnectString()
	sidecar := rig.StartSidecar(t, pair.ConnectString()+","+single)
	sidecar.AwaitOutput("different ensembles")
	// Whichever server has the session, the single one is alone on its side.
	got := sidecar.Status().Session.Mixed
	if own, foreign, _ := strings.Cut(got, " does not share its data with "); foreign != single && (own != single || !strings.Contains(foreign, ",")) {
		t.Error(got)
	}
}

func TestThrottlingServer(t *testing.T) {
	t.Parallel()
	// It runs one request at a time, and throttles those that have waited over 1 ms.
	server := zktest.Start(t, zktest.Options{JVMFlags: []string{
		"-Dzookeeper.throttled_op_wait_time=1", "-Dzookeeper.request_throttle_max_requests=1", "-Dzookeeper.request_throttle_stall_time=5",
	}}).Servers[0]
	run := func(line string) string { return runOK(t, server.Addr, line) }
	throttledOften := regexp.MustCompile(`zk_throttled_ops\s+\d\d+`)
	done := 0
	for !throttledOften.MatchString(server.Ask("mntr")) {
		if done > 200 {
			t.Fatal("the server throttled too little, so this proved nothing")
		}
		var running sync.WaitGroup
		for range 4 {
			done++
			running.Go(func() {
				run("lock /lock -- true")
				run("counter add /count")
				run("id --count=5000 /ids")
				run("node create -p --sequential /queue/n-")
			})
		}
		running.Wait()
	}
	if count, nodes := run("counter get /count"), strings.Fields(run("node ls /queue")); count != fmt.Sprint(done) || len(nodes) != done {
		t.Errorf("after %d rounds the count is %s, and there are %d nodes", done, count, len(nodes))
	}
}

// ZooKeeper 3.9 sends no event for a node that the client may not read, and the watch is gone.
func TestWatchOfABrieflyUnreadableNode(t *testing.T) {
	t.Parallel()
	connect := zktest.Start(t, zooKeeper39(t)).ConnectString()
	nodes := zktest.Observe(t, connect)
	nodes.Put("/conf", "one")
	watch := rig.NewProcess(t, rig.Binary(t), "node", "watch", "--zk", connect, "--session-timeout=4s", "/conf")
	watch.Start()
	watch.AwaitOutput("one")

	_, err := nodes.Conn.SetACL("/conf", zk.WorldACL(zk.PermAll&^zk.PermRead), -1)
	must(t, err)
	nodes.Put("/conf", "two")
	_, err = nodes.Conn.SetACL("/conf", zk.WorldACL(zk.PermAll), -1)
	must(t, err)
	watch.AwaitOutput("two")
	nodes.Put("/conf", "three")
	watch.AwaitOutput("three")
}

func TestRegisteringBelowAnUnreadableRoot(t *testing.T) {
	t.Parallel()
	s := startSecured(t, zooKeeper39(t), nil, zk.WorldACL(zk.PermAll))
	for _, root := range []string{"/dubbo", "/services"} {
		_, err := s.root.Conn.Create(chroot+root, nil, 0, zk.DigestACL(zk.PermCreate, "blue", password))
		must(t, err)
	}
	flags := slices.Concat(rig.StartService(t, "127.0.0.11").Flags("orders", "--format=both"), rig.Fast, authFile(t, "blue:"+password))
	rig.StartSidecar(t, s.connect, flags...).AwaitPhase(api.Registered)
	if got := slices.Concat(s.root.Children(chroot+"/dubbo/orders/providers"), s.root.Children(chroot+"/services/orders")); len(got) != 2 {
		t.Errorf("the nodes are %v", got)
	}
}

func TestConfigOverTheServersLimit(t *testing.T) {
	t.Parallel()
	connect := zktest.Start(t, zktest.Options{JVMFlags: []string{"-Djute.maxbuffer=262144"}}).ConnectString()
	sidecar, large := rig.StartSidecar(t, connect), strings.Repeat("x", 300_000)
	client := http.Client{Timeout: 30 * time.Second}
	for range 3 {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, "http://"+sidecar.Admin+"/v1/config/big", strings.NewReader(large))
		must(t, err)
		response, err := client.Do(request)
		must(t, err)
		response.Body.Close()
		if response.StatusCode != http.StatusRequestEntityTooLarge {
			t.Errorf("got %s", response.Status)
		}
	}
	if got := sidecar.Status().Session; got.Connections > 4 {
		t.Errorf("the session is %+v", got)
	}
	set := rig.NewProcess(t, "sh", "-c", `"$0" node set --create --zk "$1" /big - < "$2"`, rig.Binary(t), connect, rig.TempFile(t, "large", large))
	set.Start()
	if set.Wait() != 1 || !strings.Contains(set.Output(), "raise jute.maxbuffer") {
		t.Errorf("status %d: %s", set.Wait(), set.Output())
	}
}

func TestRegistryURLAsDubboLogsIt(t *testing.T) {
	t.Parallel()
	addr, root := zktest.Shared(t)
	url := fmt.Sprintf("zookeeper://%s/org.apache.dubbo.registry.RegistryService?application=shop&backup=%s&dubbo=2.0.2&group=%s&pid=7",
		zktest.Addr(t), addr, strings.TrimPrefix(root, "/"))
	orders := rig.StartService(t, "127.0.0.11")
	rig.StartSidecar(t, url, slices.Concat(orders.Flags("orders"), rig.Fast)...).AwaitPhase(api.Registered)
	if got := zktest.Observe(t, addr).Children(root + "/orders/providers"); len(got) != 1 {
		t.Errorf("the group has the providers %v", got)
	}
	if got := runOK(t, url, "instances orders"); !strings.Contains(got, orders.Addr) {
		t.Errorf("the instances are %s", got)
	}
	if got := rig.Run(t, "sweep", "--zk", url, root); got.Status != 2 {
		t.Errorf("a sweep of the group gave %+v", got)
	}
}
