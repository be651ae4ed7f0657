//go:build clients

package clients

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

var (
	// neighbours are on the host's own subnet, each at another distance from it.
	neighbours  = []string{"10.0.0.4", "10.0.0.20", "10.0.0.130"}
	neighbours6 = []string{"2001:db8::4", "2001:db8::20", "2001:db8::8000"}

	outsideHosts = map[string]string{"example.com": "192.0.2.7", "zookeeper.example.com": "127.0.0.1"}
)

// TestResolvers has the sidecar as the host's only name server.
func TestResolvers(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		d := newDirectory(t)
		for i := range neighbours {
			d.list("orders", 100, neighbours[i]+":8080")
			d.list("six", 100, "["+neighbours6[i]+"]:8080")
		}
		d.list("weighted", 100, "10.0.0.4:8080", "10.9.0.1:8080")
		d.list("weighted", 200, "10.0.0.130:8080")
		d.list("large", 100, numbered("10.9.0.%d:8080", 1, 100)...)
		d.list("com.example.PayService", 100, "10.9.1.1:20880")
		d.list("idle", 100)

		startOutsideDNS(t, outsideHosts)
		// The sidecar must find ZooKeeper's name without asking itself.
		rig.StartSidecar(t, strings.Replace(d.connect, "127.0.0.1", "zookeeper.example.com", 1),
			"--dns=127.0.0.1:53", "--dns-forward=127.0.0.2:53", "--proxy=127.0.0.54:80", "--dns-to-proxy=shop",
		).AwaitInstances("com.example.PayService", "10.9.1.1:20880")

		glibc, musl := buildLookup(t, "gcc"), buildLookup(t, "musl-gcc")
		t.Run("glibc sorts", func(t *testing.T) {
			// Without this, the next test would pass on any server that shuffles.
			glibc.firsts(t, "all.orders.zk.local", 100).wantEach(t, 1, 1, neighbours[0])
			glibc.firsts(t, "all.six.zk.local", 100).wantEach(t, 1, 1, neighbours6[0])
		})
		t.Run("glibc", glibc.test)
		t.Run("musl", musl.test)
		t.Run("dig", testDig)
		t.Run("JVM", testJVM)
		t.Run("unchanged URL", func(t *testing.T) { testUnchangedURL(t, d) })
	})
}

// libc is the path of testdata/lookup.c, built against one C library.
type libc string

func buildLookup(t *testing.T, compiler string) libc {
	program := filepath.Join(t.TempDir(), "lookup")
	rig.Output(t, compiler, "-Wall", "-Werror", "-o", program, "testdata/lookup.c")
	return libc(program)
}

// firsts counts the addresses that a program would try first.
func (c libc) firsts(t *testing.T, name string, lookups int) spread {
	t.Helper()
	counts := spread{}
	for line := range strings.Lines(rig.Output(t, string(c), name, fmt.Sprint(lookups))) {
		counts[strings.Fields(line)[0]]++
	}
	return counts
}

func (c libc) want(t *testing.T, answers map[string]string) {
	t.Helper()
	for name, want := range answers {
		if got := rig.Output(t, string(c), name, "1"); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

func (c libc) test(t *testing.T) {
	t.Run("spreads", func(t *testing.T) {
		c.firsts(t, "orders.zk.local", 1500).wantEach(t, 0.25, 0.42, neighbours...)
		c.firsts(t, "six.zk.local", 1500).wantEach(t, 0.25, 0.42, neighbours6...)
	})
	t.Run("weights", func(t *testing.T) {
		seen := c.firsts(t, "weighted.zk.local", 1500)
		seen.wantEach(t, 0.18, 0.32, "10.0.0.4", "10.9.0.1")
		seen.wantEach(t, 0.42, 0.58, "10.0.0.130")
	})
	t.Run("large", func(t *testing.T) {
		if seen := c.firsts(t, "large.zk.local", 2500); len(seen) != 100 {
			t.Errorf("lookups reached %d of 100 instances: %v", len(seen), seen)
		}
		// glibc asks again over TCP. Older musl cannot, and uses what did fit.
		if addrs := strings.Fields(rig.Output(t, string(c), "all.large.zk.local", "1")); len(addrs) < 25 {
			t.Errorf("a truncated list became %v", addrs)
		}
	})
	answers := map[string]string{
		"com.example.PayService.zk.internal": "10.9.1.1",
		"example.com":                        "192.0.2.7",
		"nothing.example.com":                "not-found",
		"nothing.zk.local":                   "not-found",
		"idle.zk.local":                      "not-found",
	}
	t.Run("names", func(t *testing.T) { c.want(t, answers) })
	t.Run("search list", func(t *testing.T) {
		rig.ReplaceFile(t, "/etc/resolv.conf", "nameserver 127.0.0.1\nsearch ns.svc.cluster.local zk.local cluster.local\noptions ndots:5\n")
		c.want(t, answers)
		c.want(t, map[string]string{"com.example.payservice": "10.9.1.1", "shop": "127.0.0.54"})
	})
}

func testDig(t *testing.T) {
	for question, want := range map[string][]string{
		"all.orders.zk.internal":                {"status: NOERROR", "flags: qr aa rd ra;", "ANSWER: 3,", "EDNS: version: 0"},
		"ALL.Orders.ZK.internal +noedns":        {`ALL\.Orders\.ZK\.internal\.\s+0\s+IN\s+A\s+10\.0\.0\.4\n`},
		"_orders._tcp.zk.internal SRV":          {`SRV\s+1 25600 8080 0a000004\.addr\.zk\.internal\.`, `\n0a000004\.addr\.zk\.internal\.\s+0\s+IN\s+A\s+10\.0\.0\.4\n`},
		"large.zk.internal SRV":                 {"Truncated, retrying in TCP mode", "ANSWER: 100, AUTHORITY: 0, ADDITIONAL: 101"},
		"all.large.zk.internal +noedns +ignore": {"flags: qr aa tc rd ra;", "ANSWER: 29,"},
		"large.zk.internal +noedns":             {"flags: qr aa rd ra;", "ANSWER: 29,", `\(UDP\)`},
		"payservice.zk.internal":                {"status: NOERROR", "ANSWER: 0, AUTHORITY: 1,"},
		"nothing.zk.internal":                   {"status: NXDOMAIN", `\nzk\.internal\.\s+0\s+IN\s+SOA\s`},
		"zk.internal NS +tcp":                   {`NS\s+ns\.addr\.zk\.internal\.`},
		"orders.zk.internal +edns=1":            {"BADVERS, retrying with EDNS version 0", "status: NOERROR"},
		"example.com":                           {`A\s+192\.0\.2\.7`},
		"local SOA":                             {"status: NXDOMAIN", "ANSWER: 0,"},
	} {
		got := rig.Output(t, "dig", append(strings.Fields(question), "+noidnout")...)
		for _, pattern := range want {
			if !regexp.MustCompile(pattern).MatchString(got) || strings.Contains(got, "malformed") || strings.Contains(got, "extra bytes") {
				t.Errorf("dig %s lacks %q, or complains:\n%s", question, pattern, got)
			}
		}
	}
}

// testJVM compares the advice in the manual with what Java does.
func testJVM(t *testing.T) {
	lookups := func(setting string) spread {
		return spreadOf(strings.Fields(rig.Output(t, "java", setting, "testdata/Lookup.java", "orders.zk.local", "1500")))
	}
	lookups("-Dsun.net.inetaddr.ttl=0").wantEach(t, 0.25, 0.42, neighbours...)
	if seen := lookups("-Dnetworkaddress.cache.ttl=0"); len(seen) != 1 {
		t.Errorf("the JVM no longer keeps its first answer: %v", seen)
	}
}

// testUnchangedURL replaces every instance, ports and all, under a JVM that keeps
// its first answer for ever.
func testUnchangedURL(t *testing.T, d directory) {
	const url = "http://shop.zk.local/"
	before, after := []string{"127.1.0.1:9001", "127.1.0.2:9002"}, []string{"127.1.0.3:9003", "127.1.0.3:9004"}
	for port := 9001; port <= 9004; port++ {
		serveOnEveryAddress(t, port)
	}
	java := exec.CommandContext(t.Context(), zktest.NeedProgram(t, "java"), "-Dsun.net.inetaddr.ttl=-1", "testdata/Fetch.java")
	urls, _ := java.StdinPipe()
	stdout, _ := java.StdoutPipe()
	java.Stderr = t.Output()
	if err := java.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		urls.Close()
		_ = java.Wait() // a failure has shown as a missing line
	}()
	bodies := bufio.NewScanner(stdout)

	unlist := func() {}
	for _, instances := range [][]string{before, after} {
		unlistNew := d.list("shop", 100, instances...)
		unlist()
		unlist = unlistNew
		awaitAnswerers(t, url, instances...)

		seen := spread{}
		for range 200 {
			fmt.Fprintln(urls, url)
			bodies.Scan()
			seen[bodies.Text()]++
		}
		seen.wantEach(t, 0.3, 0.7, instances...)
		if got := rig.Output(t, "curl", "--silent", "--show-error", "--fail", url); !slices.Contains(instances, got) {
			t.Errorf("curl reached %s", got)
		}
	}
}

// TestOnlyNameServer starts sidecars as resolv.conf would have them, with no
// ZooKeeper to be reached.
func TestOnlyNameServer(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		startOutsideDNS(t, outsideHosts)
		glibc, musl := buildLookup(t, "gcc"), buildLookup(t, "musl-gcc")
		sidecar := func(t *testing.T, flags ...string) *rig.Process {
			return rig.NewProcess(t, append([]string{rig.Binary(t), "run", "--state-dir", t.TempDir()}, flags...)...)
		}

		for _, listen := range []string{"127.0.0.1:53", "0.0.0.0:53"} {
			t.Run("must be told where to forward from "+listen, func(t *testing.T) {
				s := sidecar(t, "--dns", listen)
				s.Start()
				if s.Wait() == 0 || !strings.Contains(s.Output(), "--dns-forward") {
					t.Errorf("exit status %d", s.Wait())
				}
			})
		}
		t.Run("forwards to the system's other servers", func(t *testing.T) {
			rig.ReplaceFile(t, "/etc/resolv.conf", "nameserver 127.0.0.1\nnameserver 127.0.0.9\nnameserver 127.0.0.2\n")
			sidecar(t, "--dns=127.0.0.1:53").Start()
			zktest.Eventually(t, "the sidecar is up", func() bool {
				return answerers("http://127.0.0.1:8055/healthz", 1).share("ok\n") == 1
			})
			rig.ReplaceFile(t, "/etc/resolv.conf", "nameserver 127.0.0.1\n")
			for _, c := range []libc{glibc, musl} {
				c.want(t, map[string]string{"example.com": "192.0.2.7"})
			}
			glibc.want(t, map[string]string{"orders.zk.local": "try-again"})
		})
	})
}

func TestResolvConfFilledInAfterTheStart(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		rig.ReplaceFile(t, "/etc/resolv.conf", "")
		startOutsideDNS(t, map[string]string{"zk.example.com": "127.0.0.1", "example.com": "192.0.2.7"})
		_, port, _ := strings.Cut(zktest.Start(t, zktest.Options{}).ConnectString(), ":")
		sidecar := rig.NewSidecar(t, "zk.example.com:"+port)
		sidecar.Env = append(sidecar.Env, "ZKSIDECAR_DNS_FORWARD=")
		sidecar.Start()
		zktest.Eventually(t, "its lookup has failed", func() bool { return sidecar.Status().Session.Problem != "" })

		rig.ReplaceFile(t, "/etc/resolv.conf", "nameserver 127.0.0.2\n")
		zktest.Eventually(t, "it has found ZooKeeper", func() bool { return sidecar.Status().Session.Connections > 0 })
		zktest.Eventually(t, "it forwards", func() bool {
			reply, err := sidecar.Query("udp", "example.com", dns.TypeA)
			return err == nil && len(reply.Answer) == 1
		})
		if got := fmt.Sprint(sidecar.Status().DNSForward); got != "[127.0.0.2:53]" {
			t.Errorf("the status has %s", got)
		}
	})
}
