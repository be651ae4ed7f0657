//go:build bench

package bench

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// These benchmarks run at two sizes, ten times apart, to show work that grows
// faster than the registry. They give CPU time and counts, not elapsed time.

// serviceNodes lists, parents first, the nodes of count services with one instance at addr.
func serviceNodes(count int, addr string) (paths []string) {
	for n := range count {
		dir := fmt.Sprint("/dubbo/job", n)
		paths = append(paths, dir, dir+"/providers", dir+"/providers/"+url.QueryEscape("http://"+addr+"/job"))
	}
	return paths
}

func inBatches(t *testing.T, o *zktest.Observer, paths []string, request func(path string) any) {
	for batch := range slices.Chunk(paths, 300) {
		var requests []any
		for _, path := range batch {
			requests = append(requests, request(o.Chroot+path))
		}
		if _, err := o.Conn.Multi(requests...); err != nil {
			t.Fatal(err)
		}
	}
}

func creation(path string) any { return &zk.CreateRequest{Path: path, Acl: zk.WorldACL(zk.PermAll)} }
func deletion(path string) any { return &zk.DeleteRequest{Path: path, Version: -1} }

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }

// figure finds the number that follows a name at the start of a line.
func figure(t *testing.T, report, name string) (value float64) {
	_, rest, _ := strings.Cut(report, "\n"+name)
	if _, err := fmt.Sscan(rest, &value); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

func savedServices(s *rig.Sidecar) int {
	files, _ := filepath.Glob(filepath.Join(s.StateDir, "peers/*/service-*"))
	return len(files)
}

func TestScaleDeletedServices(t *testing.T) {
	rows := [][]string{{"Services", "Followed", "Series", "Watches", "Files", "Goroutines", "CPU, s"}}
	for _, services := range []int{400, 4000} {
		addr, o := fillRegistry(t, 0, 0)
		watches := func() int { return int(figure(t, (&zktest.Server{Addr: addr}).Ask("mntr"), "zk_watch_count\t")) }
		others := watches()
		s := rig.StartSidecar(t, addr+o.Chroot, "--hold=1s")
		awaitRcode(t, s, "orders", dns.RcodeSuccess)
		var spent time.Duration
		record := func(when string) {
			cpu := cpuTime(t, s.PID()) - spent
			_, metrics := rig.Fetch(t, http.MethodGet, "http://"+s.Admin+"/metrics")
			rows = append(rows, []string{
				fmt.Sprint(services, ", ", when), strconv.Itoa(len(s.Status().Followed)), strconv.Itoa(strings.Count(metrics, "\nzksidecar_")),
				strconv.Itoa(watches() - others), strconv.Itoa(savedServices(s)), fmt.Sprint(figure(t, metrics, "go_goroutines ")), seconds(cpu),
			})
			spent = cpuTime(t, s.PID())
		}

		nodes := serviceNodes(services, rig.StartService(t, "127.0.0.1").Addr)
		inBatches(t, o, nodes, creation)
		awaitRcode(t, s, fmt.Sprint("job", services-1), dns.RcodeSuccess)
		for n := range services {
			if status, body := s.Get(fmt.Sprintf("/job%d/", n)); status != http.StatusOK {
				t.Fatalf("job%d: %d %s", n, status, body)
			}
		}
		awaitFiles(t, s, services+1)
		record("each called once")

		slices.Reverse(nodes)
		inBatches(t, o, nodes, deletion)
		awaitFiles(t, s, 1)
		record("then deleted")
		s.Stop()
	}
	printTable("Services that come and go, beside one that stays", rows)
}

func awaitFiles(t *testing.T, s *rig.Sidecar, want int) {
	for deadline := time.Now().Add(3 * time.Minute); savedServices(s) != want; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("%d services are saved, want %d", savedServices(s), want)
			return
		}
	}
}

func TestScaleStop(t *testing.T) {
	rows := [][]string{{"Followed services", "CPU to start, s", "CPU to stop, s"}}
	for _, services := range []int{800, 8000} {
		addr, o := fillRegistry(t, 0, 0)
		inBatches(t, o, serviceNodes(services-1, zktest.Addr(t)), creation)
		s := rig.StartSidecar(t, addr+o.Chroot, "--watch=*")
		awaitFiles(t, s, services)
		before, started := exitedChildren(t), cpuTime(t, s.PID())
		s.Stop()
		rows = append(rows, []string{strconv.Itoa(services), seconds(started), seconds(exitedChildren(t) - before - started)})
	}
	printTable("Starting with `--watch '*'`, and SIGTERM", rows)
}

// startNameServer gives host-N.test. the Nth address of 127.1/16, and counts queries.
func startNameServer(t *testing.T) (addr string, queries *atomic.Int64) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	queries = new(atomic.Int64)
	server := &dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		queries.Add(1)
		reply, q, n := new(dns.Msg).SetReply(query), query.Question[0], 0
		reply.RecursionAvailable = true
		if _, err := fmt.Sscanf(strings.ToLower(q.Name), "host-%d.test.", &n); err == nil && q.Qtype == dns.TypeA {
			header := dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}
			reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.IPv4(127, 1, byte(n>>8), byte(n))}}
		}
		_ = w.WriteMsg(reply)
	})}
	go func() { _ = server.ActivateAndServe() }()
	t.Cleanup(func() { _ = server.Shutdown() })
	return conn.LocalAddr().String(), queries
}

func TestScaleHostNames(t *testing.T) {
	const rest = 60 * time.Second // two rounds of lookups
	rows := [][]string{{"Instances", "In the first answer", "CPU until all are known, s", "At rest, % of a core", "At rest, DNS queries a minute"}}
	for _, instances := range []int{200, 2000} {
		addr, o := fillRegistry(t, 0, 0)
		var nodes []string
		for n := range instances {
			nodes = append(nodes, "/dubbo/orders/providers/"+url.QueryEscape(fmt.Sprintf("http://host-%d.test:8080/orders", n)))
		}
		inBatches(t, o, nodes, creation)
		nameServer, queries := startNameServer(t)
		s := rig.StartSidecar(t, addr+o.Chroot, "--dns-forward="+nameServer)
		first := len(s.Instances("orders"))
		zktest.Eventually(t, "all are known", func() bool { return len(s.Instances("orders")) == instances })
		started := cpuTime(t, s.PID())
		time.Sleep(10 * time.Second)
		before, asked := cpuTime(t, s.PID()), queries.Load()
		time.Sleep(rest)
		rows = append(rows, []string{
			strconv.Itoa(instances), strconv.Itoa(first), seconds(started),
			fmt.Sprintf("%.2f", 100*float64(cpuTime(t, s.PID())-before)/float64(rest)), fmt.Sprint(queries.Load() - asked),
		})
		s.Stop()
	}
	printTable("One service whose instances are registered under host names", rows)
}
