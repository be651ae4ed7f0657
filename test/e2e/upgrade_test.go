package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// startInstalled starts a sidecar whose file and binary can be replaced.
func startInstalled(t *testing.T, connect, text string, flags ...string) (s *rig.Sidecar, write, install func(string)) {
	t.Helper()
	file := rig.TempFile(t, "sidecar.yaml", text)
	s = rig.NewSidecar(t, connect, slices.Concat(rig.Fast, flags, []string{"--config", file})...)
	s.Env = slices.DeleteFunc(s.Env, func(v string) bool { return strings.HasPrefix(v, "ZKSIDECAR_ZK=") })
	write = func(text string) {
		if !strings.Contains(text, "zk:") {
			text = "zk: " + connect + "\n" + text
		}
		writeFile(t, file, text)
	}
	write(text)
	install = s.Install()
	s.Start()
	return s, write, install
}

func phases(s *rig.Sidecar) string {
	var all []string
	for _, service := range s.Status().Services {
		all = append(all, string(service.Phase))
	}
	return strings.Join(all, " ")
}

func awaitPhases(t *testing.T, s *rig.Sidecar, want string) {
	t.Helper()
	zktest.Eventually(t, "the phases are "+want, func() bool { return phases(s) == want })
}

func TestUpgradeKeepsTheStateOfEachService(t *testing.T) {
	connect := rig.Parallel(t)
	o := zktest.Observe(t, connect)
	sick := rig.StartService(t, "127.0.0.1")
	s, _, _ := startInstalled(t, connect, fmt.Sprintf(`
check: exec:true
services:
- {service: orders, port: 80, check: "ttl:1h", warmup: 1h, format: both}
- {service: drained, port: 80}
- {service: repaired, port: 80}
- {service: sick, port: 80, check: "http://%s/health"}`, sick.Addr))
	rig.Fetch(t, http.MethodPost, "http://"+s.Admin+"/v1/heartbeat")
	s.AwaitPhase(api.Registered)
	rig.StartOrders(t, connect, rig.Loopback(12))
	mustSucceed(t, s.Command("drain", "--service=drained"))
	mustSucceed(t, s.Command("maint", "on", "--service=repaired"))
	sick.SetHealthy(false)
	const want = "registered drained maintenance unhealthy"
	awaitPhases(t, s, want)
	s.AwaitInstances("sick")
	s.AwaitInstances("leader.orders", "127.0.0.1:80")
	nodes := o.Children(providers)
	before := s.Status()

	old := s.Upgrade()
	after := s.Status()
	if got := phases(s); got != want || len(after.Followed) != 2 || !after.Services[1].Deregistered.Equal(before.Services[1].Deregistered) {
		t.Errorf("%s: %+v", got, after)
	}
	if check := after.Services[3].Checks[0]; check.Health != "failing" || check.Failures < before.Services[3].Checks[0].Failures {
		t.Errorf("%+v", check)
	}
	rig.AwaitExit(t, old)
	if got := o.Children(providers); !slices.Equal(got, nodes) || len(o.Children("/services/orders")) != 1 || phases(s) != want {
		t.Errorf("%s, and the nodes were\n%v\nand are\n%v", phases(s), nodes, got)
	}
	for name, cause := range map[string]string{"orders": "", "drained": "drain", "repaired": "maintenance", "sick": "failed"} {
		var causes []string
		for _, child := range o.Children(registry.DefaultLayout.Marks(name)) {
			mark, _ := registry.ParseMark(child)
			data, _ := mark.Parse([]byte(o.Get(registry.DefaultLayout.Marks(name) + "/" + child)))
			causes = append(causes, string(mark.Cause))
			if (len(data.Listed) > 0) != (cause == "failed") {
				t.Errorf("the mark of %s holds %+v", name, data)
			}
		}
		if got := strings.Join(causes, " "); got != cause {
			t.Errorf("%s has the marks %q", name, got)
		}
	}
	sick.SetHealthy(true)
	mustSucceed(t, s.Command("resume"))
	mustSucceed(t, s.Command("maint", "off"))
	s.AwaitPhase(api.Registered)
}

func TestUpgradeAppliesThePresentSettings(t *testing.T) {
	connect := rig.Parallel(t)
	raw := zktest.Addr(t)
	o := zktest.Observe(t, connect)
	rig.StartOrders(t, connect, "127.0.0.1")
	const base = "check: exec:true\nservices:\n"
	s, write, _ := startInstalled(t, connect, "upstream: orders=tcp://"+raw+"\n"+base+
		"- {service: kept, port: 80}\n- {service: moved, port: 80}\n- {service: dropped, port: 80}")
	s.AwaitPhase(api.Registered)
	open := openTunnel(t, raw) // keeps the old process and its session

	write(base + "- {service: kept, port: 80, weight: 7}\n- {service: moved, port: 81}\n- {service: added, port: 80}")
	s.Upgrade()
	if accepts(raw) {
		t.Error("a port that the settings lack is open")
	}
	s.AwaitInstances("moved", "127.0.0.1:81")
	s.AwaitInstances("added", "127.0.0.1:80")
	s.AwaitInstances("dropped")
	if got := o.Children("/dubbo/kept/providers"); len(got) != 1 || !strings.Contains(got[0], "weight%3D7") {
		t.Error(got)
	}

	write("dubbo-root: /other\n" + base + "- {service: kept, port: 80}")
	if result := s.Command("reload"); !strings.Contains(result.Stderr, "`zksidecar upgrade` applies them") {
		t.Errorf("%+v", result)
	}
	s.Upgrade("--force")
	zktest.Eventually(t, "the node is under the new root alone", func() bool {
		return len(o.Children("/other/kept/providers")) == 1 && len(o.Children("/dubbo/kept/providers")) == 0
	})
	open.use()
}

func TestDrainCoversTheNodeThatAnUpgradeIsMoving(t *testing.T) {
	connect := rig.Parallel(t)
	o := zktest.Observe(t, connect)
	s, write, _ := startInstalled(t, connect, alwaysUp+"port: 80", "--drain-delay=1s")
	s.AwaitPhase(api.Registered)
	write("service: orders\ncheck: ttl:1h\nport: 81") // no verdict yet, so the old node stays
	s.Upgrade()
	if got := o.Children(providers); len(got) != 1 {
		t.Fatal(got)
	}
	began := time.Now()
	mustSucceed(t, s.Command("drain"))
	if took, got := time.Since(began), o.Children(providers); took < time.Second || len(got) != 0 {
		t.Errorf("drain returned after %v, with the nodes %v", took, got)
	}
}

func TestFailedUpgradeLeavesTheOldProcessServing(t *testing.T) {
	connect := rig.Parallel(t)
	o := zktest.Observe(t, connect)
	const good = alwaysUp + "port: 80\nformat: both\nsession-timeout: 4s\n"
	s, write, install := startInstalled(t, connect, good)
	s.AwaitInstances("orders", "127.0.0.1:80")
	pid, nodes := s.Status().PID, o.Children(providers)
	script := func(text string) string {
		path := rig.TempFile(t, "script", text)
		if err := os.Chmod(path, 0o700); err != nil {
			t.Fatal(err)
		}
		return path
	}
	o.Put("/closed", "")
	if _, err := o.Conn.SetACL(o.Chroot+"/closed", zk.WorldACL(zk.PermRead), -1); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ program, settings, want string }{
		{"/missing", good, "no such file"},
		{script("not a program"), good, "exec format error"},
		{script("#!/bin/sh\necho no library >&2; exit 3"), good, "status 3: no library"},
		{script("#!/bin/sh\n"), good, "exited without taking over"},
		{script("#!/bin/sh\nexec " + rig.Binary(t) + ` "$@" --removed`), good, "there is no flag --removed"},
		{rig.Binary(t), good + "wieght: 1", `unknown key "wieght"`},
		{rig.Binary(t), "# zk:", "is empty"},
		{rig.Binary(t), good + "upstream: db=" + rig.StartService(t, "127.0.0.1").Addr, "already in use"},
		{rig.Binary(t), alwaysUp + "port: 80\nsession-timeout: 500ms\nzk: " + zktest.Addr(t), "refused the connection"},
		{rig.Binary(t), good + "dubbo-root: /closed", "cannot register orders"},
		{rig.Binary(t), good + "curator-root: /closed", "cannot register orders"}, // after it has taken the Dubbo node
	} {
		install(c.program)
		write(c.settings)
		if result := s.Command("upgrade"); result.Status != 1 || !strings.Contains(result.Stderr, c.want) {
			t.Errorf("want %q: %+v", c.want, result)
		}
		if s.Status().PID != pid || phases(s) != "registered" || !slices.Equal(o.Children(providers), nodes) {
			t.Fatalf("after %q: %+v", c.want, s.Status())
		}
		s.Ask("udp", "orders.zk.local", dns.TypeA)
	}
	mustSucceed(t, s.Command("drain"))
	s.AwaitInstances("orders")
	write(good)
	s.Signal(syscall.SIGUSR2)
	if status := s.Wait(); status != 0 || phases(s) != "drained" {
		t.Errorf("exit status %d, %s", status, phases(s))
	}
}

func TestOldProcessServesAgainIfTheNewOneDiesOnTrial(t *testing.T) {
	connect := rig.Parallel(t)
	o := zktest.Observe(t, connect)
	const settings = alwaysUp + "port: 80\nsession-timeout: 4s\n"
	s, write, _ := startInstalled(t, connect, settings)
	s.AwaitInstances("orders", "127.0.0.1:80")
	upgradeAndKill := func(between func()) (old int) {
		old = s.Status().PID
		mustSucceed(t, s.Command("upgrade"))
		next := s.Status().PID
		between()
		if err := syscall.Kill(next, syscall.SIGKILL); err != nil || next == old {
			t.Fatalf("%d became %d: %v", old, next, err)
		}
		rig.AwaitExit(t, next)
		return old
	}
	for range 2 {
		old := upgradeAndKill(func() {})
		// The ports have stayed open, so there is no need to try again.
		s.Ask("udp", "orders.zk.local", dns.TypeA)
		if status, _ := rig.Fetch(t, http.MethodGet, "http://"+s.Proxy+"/nothing"); s.Status().PID != old || status != http.StatusNotFound {
			t.Fatalf("the proxy answers %d, and the status is %+v", status, s.Status())
		}
		zktest.Eventually(t, "the old process has the one node", func() bool {
			nodes := o.Children(providers)
			if len(nodes) == 0 {
				t.Fatal("the service is not registered")
			}
			_, stat, err := o.Conn.Exists(o.Chroot + providers + "/" + nodes[0])
			return len(nodes) == 1 && err == nil && fmt.Sprintf("%#x", uint64(stat.EphemeralOwner)) == s.Status().Session.ID
		})
	}
	// A port that the new process gives up is free at once.
	mustSucceed(t, s.Command("upgrade"))
	port := zktest.Addr(t)
	for _, upstream := range []string{"upstream: a=" + port, "", "upstream: b=" + port} {
		write(settings + upstream)
		mustSucceed(t, s.Command("reload"))
		mustSucceed(t, s.Command("upgrade"))
	}
	// The old process does not know of the drain, so it must not undo it.
	rig.AwaitExit(t, upgradeAndKill(func() { mustSucceed(t, s.Command("drain")) }))
}

func TestOldProcessServesAgainAtOnceInAnOutage(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	o, relay := zktest.Observe(t, addr+chroot), zktest.NewRelay(t, addr)
	s, _, _ := startInstalled(t, relay.Addr+chroot, "", "--session-timeout=40s")
	zktest.Eventually(t, "the sidecar has its node", func() bool { return len(o.Children("/zksidecar/sidecars")) == 1 })
	relay.Refuse()
	zktest.Eventually(t, "the outage is noticed", func() bool { return s.Status().Session.State != session.Connected })
	old := s.Status().PID
	mustSucceed(t, s.Command("upgrade"))
	next := s.Status().PID
	if err := syscall.Kill(next, syscall.SIGKILL); err != nil || next == old {
		t.Fatalf("%d became %d: %v", old, next, err)
	}
	rig.AwaitExit(t, next)
	if now := s.Status(); now.PID != old || now.Session.State != session.Suspended {
		t.Errorf("it has waited for the end of its session: %+v", now)
	}
}

func TestUpgradeIsRefusedWithACommand(t *testing.T) {
	s := rig.StartSidecar(t, rig.Parallel(t), "--", "sleep", "600")
	if result := s.Command("upgrade"); result.Status != 1 || !strings.Contains(result.Stderr, "replace it along with its service") {
		t.Errorf("%+v", result)
	}
}

func TestLeasesAndTunnelsOutliveTwoUpgrades(t *testing.T) {
	connect := rig.Parallel(t)
	raw := zktest.Addr(t)
	rig.StartOrders(t, connect, "127.0.0.1")
	s, _, _ := startInstalled(t, connect, "stop-timeout: 100ms\nupstream: orders=tcp://"+raw)
	lock := func(method, query string, want int) (lease api.Lease) {
		t.Helper()
		status, body := rig.Fetch(t, method, "http://"+s.Admin+"/v1/locks/job?"+query)
		_ = json.Unmarshal([]byte(body), &lease)
		if status != want {
			t.Fatalf("%s %s: %d %s", method, query, status, body)
		}
		return lease
	}
	held := lock(http.MethodPost, "ttl=10m", http.StatusOK)
	first := s.Upgrade()
	open := openTunnel(t, raw)
	second := s.Upgrade()
	rig.AwaitExit(t, s.Upgrade())

	if renewed := lock(http.MethodPut, "lease="+held.ID, http.StatusOK); renewed.Fence != held.Fence {
		t.Errorf("%+v became %+v", held, renewed)
	}
	lock(http.MethodPost, "", http.StatusConflict)
	lock(http.MethodPut, "lease=other", http.StatusGone)
	if got := s.Status().Draining; !slices.Equal(got, []int{first, second}) {
		t.Errorf("%v are draining, want %d and %d", got, first, second)
	}
	lock(http.MethodDelete, "lease="+held.ID, http.StatusNoContent)
	rig.AwaitExit(t, first)
	open.use()

	last := s.Status().PID
	if err := syscall.Kill(last, syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	rig.AwaitExit(t, last, second)
}

func TestCommandOnAnOldConnectionReachesTheNewProcess(t *testing.T) {
	s, _, _ := startInstalled(t, rig.Parallel(t), alwaysUp+"port: 80")
	s.AwaitPhase(api.Registered)
	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()
	for _, route := range []string{"resume", "upgrade", "drain"} {
		resp, err := client.Post("http://"+s.Admin+"/v1/"+route, "", nil)
		if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
			t.Fatal(route, resp, err)
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
	if status := s.Status(); status.PID == s.PID() || phases(s) != "drained" {
		t.Errorf("%+v", status)
	}
}

func TestUpgradeDuringAnOutage(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	o := zktest.Observe(t, addr+chroot)
	relay := zktest.NewRelay(t, addr)
	peer, _ := rig.StartOrders(t, addr+chroot, "127.0.0.1", "--warmup=1h")
	s, _, _ := startInstalled(t, relay.Addr+chroot, "service: own\ncheck: exec:true\nport: 80", "--state-dir=off", "--session-timeout=40s")
	s.AwaitPhase(api.Registered)
	s.AwaitInstances("orders", peer.Addr)
	nodes := o.Children("/dubbo/own/providers")

	relay.Refuse()
	zktest.Eventually(t, "the outage is noticed", func() bool { return s.Status().Session.State != session.Connected })
	old := []int{s.Upgrade(), s.Upgrade()}
	if status, body := s.Get("/orders/"); status != http.StatusOK || !slices.Equal(s.Instances("orders"), []string{peer.Addr}) {
		t.Errorf("%d %s", status, body)
	}
	// Longer than a process with nothing open would stay.
	for began := time.Now(); time.Since(began) < 3*time.Second; time.Sleep(50 * time.Millisecond) {
		if rig.Exited(old[0]) {
			t.Fatal("the first process has left while its node is needed")
		}
	}
	relay.Heal()
	rig.AwaitExit(t, old...)
	if got := o.Children("/dubbo/own/providers"); !slices.Equal(got, nodes) || phases(s) != "registered" {
		t.Errorf("%s, and the node was %v and is %v", phases(s), nodes, got)
	}
}
