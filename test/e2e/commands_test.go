package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestCommands(t *testing.T) {
	zk := rig.Parallel(t)
	o := zktest.Observe(t, zk)
	taken := rig.StartSidecar(t, zk)
	o.Put(providers+"/http%3A%2F%2F127.0.0.1%3A80%2Forders%3Fweight%3D7%26tags%3Dblue", "")
	o.Put(providers+"/junk", "")
	o.Put("/dubbo/evil%1B%5B2J", "")
	o.Put("/services/help", "")
	run := "run --dns=off --proxy=off --admin=off --state-dir=off "
	for _, c := range []struct {
		line   string
		status int
		want   string
	}{
		{"--version", 0, "zksidecar version "},
		{"", 2, "COMMANDS"},
		{"help run", 0, "--drain-delay DURATION"},
		{"instances orders --help", 0, "--json"},
		{"services --zk ZK", 0, "evil\\x1b[2J\nhelp\norders\n"},
		{"--zk ZK services --json", 0, `{"name":"orders","dns_name":"orders"}`},
		{"instances orders --zk ZK", 0, "127.0.0.1:80  http      7       blue\nnote: 1 node skipped as unreadable"},
		{"instances --json blue.orders.zk.local --zk=ZK", 0, `"weight":7`},
		{"instances help --zk ZK", 0, "ADDRESS"},
		{"instances nothing --zk ZK", 1, "nothing: no such service"},
		{"instances --zk ZK", 2, "usage: zksidecar instances [flags] NAME"},
		{"instances orders --zk", 2, "needs an argument: --zk"},
		{"services --session-timeout 300ms --zk " + zktest.Addr(t), 1, "refused the connection"},
		{"status --admin " + taken.Admin, 0, "This sidecar registers no service"},
		{"status --admin " + zktest.Addr(t), 1, "no sidecar listens"},
		{"drain --admin " + taken.Admin, 1, "without --service"},
		{"drain --admin " + rig.StartService(t, "127.0.0.1").Addr, 1, "is not a sidecar"},
		{"reload --admin " + taken.Admin, 1, "without --config"},
		{"maint sideways", 2, `no command "sideways"`},
		{"stats --json", 2, `no command "stats"`},
		{"run --wieght 1", 2, "the nearest is --weight"},
		{"run orders", 2, "after --"},
		{"run --service orders --port 0", 2, "--port:"},
		{run + "--dns " + taken.DNS, 2, "--dns: " + taken.DNS + " is already in use"},
		{run + "--proxy " + taken.Proxy, 2, "--proxy: " + taken.Proxy + " is already in use"},
		{run + "--admin " + taken.Admin, 2, "--admin: " + taken.Admin + " is already in use"},
		{run + "--upstream db=tcp://" + taken.Proxy, 2, "--upstream db: " + taken.Proxy + " is already in use"},
		{run + "--zk ZK -- no-such-command", 127, "cannot start the command"},
		{run + "--zk ZK -- echo --port -- x", 0, "--port -- x\n"},
		{run + "--check-config --service a --port 1 --tag x --tag y", 0, "tag: [x, y]"},
	} {
		got := rig.Run(t, strings.Fields(strings.ReplaceAll(c.line, "ZK", zk))...)
		if got.Status != c.status || !strings.Contains(got.Stdout+got.Stderr, c.want) {
			t.Errorf("zksidecar %s: %+v\nwant status %d and %q", c.line, got, c.status, c.want)
		}
		if c.status == 2 && strings.Count(got.Stderr, "\n") > 1 {
			t.Errorf("zksidecar %s: more than one line: %s", c.line, got.Stderr)
		}
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	_, err := zktest.Find()
	zktest.Need(t, err)
	rig.Build(t, "examples/orders")
	for _, exits := range []bool{true, false} {
		temp := t.TempDir()
		demo := rig.NewProcess(t, rig.Build(t, "examples/demo"), "-bin", filepath.Dir(rig.Binary(t)), "-zk-port=0", fmt.Sprint("-exit=", exits))
		demo.Env = []string{"TMPDIR=" + temp}
		demo.Start()
		if !exits {
			demo.AwaitOutput("400 requests")
			demo.Signal(syscall.SIGINT)
		}
		if status := demo.Wait(); status != 0 {
			t.Fatalf("status %d", status)
		}
		for _, want := range []string{"orders.zk.local.\t0\tIN\tA", "weight 100    0%", "sees 3 instances", "dig @127.0.0.1", "curl http://"} {
			if exits && !strings.Contains(demo.Output(), want) {
				t.Errorf("the tour lacks %q", want)
			}
		}
		// Unnoticed, the sick instance would fail 100 requests.
		tour := regexp.MustCompile(`(?s)(of which 0 failed.*){3}sick: .*of which 1?\d failed.*passes over \S+ as failing`)
		if exits && !tour.MatchString(demo.Output()) {
			t.Error("want no failed request until an instance is sick, and then few")
		}
		// Whatever the demo started has its temporary directory in its environment.
		processes, _ := filepath.Glob("/proc/[0-9]*/environ")
		for _, path := range processes {
			if env, _ := os.ReadFile(path); strings.Contains(string(env), temp) {
				t.Errorf("%s is left running", filepath.Dir(path))
			}
		}
	}
}

func TestDrainGivesUpOnAFrozenSidecar(t *testing.T) {
	s := rig.StartSidecar(t, rig.Parallel(t))
	s.Signal(syscall.SIGSTOP)
	if got := s.Command("drain"); got.Status != 1 || !strings.Contains(got.Stderr, "did not answer") {
		t.Errorf("%+v", got)
	}
}

func TestACommandWithOtherRootsThanTheSidecarsSaysSo(t *testing.T) {
	zk := rig.Parallel(t)
	rig.StartOrders(t, zk, rig.Loopback(11), "--dubbo-root=/prod", "--format=both")
	zktest.Eventually(t, "the sidecar is listed", func() bool {
		return strings.Contains(rig.Run(t, "sidecars", "--zk", zk, "--dubbo-root=/prod").Stdout, "orders")
	})
	const note = "uses the root /dubbo, and sidecars are listed only for /prod;"
	for _, command := range [][]string{{"policy", "set", "orders", "sticky=cookie"}, {"sidecars"}, {"callers", "orders"}} {
		command = append(command, "--zk", zk)
		if result := rig.Run(t, command...); result.Status != 0 || !strings.Contains(result.Stderr, note) {
			t.Errorf("%v with the default roots: %+v", command, result)
		}
		if result := rig.Run(t, append(command, "--dubbo-root=/prod")...); result.Status != 0 || strings.Contains(result.Stderr, "uses the root") {
			t.Errorf("%v with the sidecar's roots: %+v", command, result)
		}
	}
}
