//go:build bench

package bench

import (
	"fmt"
	"net"
	"net/url"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/zktest"
	"github.com/zksidecar/zksidecar/test/rig"
)

func startHTTPSidecar(t *testing.T, instances []string) httpProxy {
	addr, chroot := zktest.Shared(t)
	zk := zktest.Observe(t, addr+chroot)
	for _, instance := range instances {
		zk.Put("/dubbo/orders/providers/"+url.QueryEscape("http://"+instance+"/orders"), "")
	}
	tcp := zktest.Addr(t)
	sidecar := rig.NewSidecar(t, addr+chroot, "--upstream", "orders=tcp://"+tcp)
	sidecar.Args = append([]string{"taskset", "--cpu-list", serverCore(t)}, sidecar.Args...) // as the peers start
	sidecar.Start()
	return httpProxy{name: "zksidecar", pid: sidecar.PID(), http: sidecar.Proxy, bulk: sidecar.Proxy, tcp: tcp, tcpBulk: tcp}
}

// startHTTPProxies returns the sidecar and then its peers, all answering.
func startHTTPProxies(t *testing.T) (proxies []httpProxy) {
	instances := startHTTPInstances(t)
	for _, start := range append([]httpStarter{startHTTPSidecar}, httpPeers...) {
		p := start(t, instances)
		if p.pid == 0 {
			continue
		}
		zktest.Eventually(t, p.name+" answers", func() bool {
			conn, err := smallGET.open(p.http)
			return err == nil && conn.Close() == nil
		})
		proxies = append(proxies, p)
	}
	return proxies
}

func TestHTTP(t *testing.T) {
	proxies := startHTTPProxies(t)
	plain := func(p httpProxy) string { return p.http }
	bulk := func(p httpProxy) string { return p.bulk }
	raw := func(p httpProxy) string { return p.tcp }
	rawBulk := func(p httpProxy) string { return p.tcpBulk }
	for _, c := range []struct {
		name, title string
		call        httpCall
		connections int
		port        func(httpProxy) string
		// peers is how many take part, and general adds the sidecar's slower path.
		peers   int
		general bool
	}{
		{"get", "Small GET, 32 connections", smallGET, 32, plain, 4, true},
		{"post", "Small POST with a chunked reply, 32 connections", smallPOST, 32, plain, 4, true},
		{"single", "Small GET, one connection", smallGET, 1, plain, 1, false},
		{"large", "GET of 1 MB, 8 connections", largeGET, 8, bulk, 4, false},
		{"tcp-small", "Raw TCP, small messages, 32 connections", smallGET, 32, raw, 1, false},
		{"tcp-large", "Raw TCP, 1 MB replies, 8 connections", largeGET, 8, rawBulk, 4, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			var contenders []contender
			enter := func(name string, p httpProxy, call httpCall) {
				contenders = append(contenders, contender{name, p.pid, func(t *testing.T, d time.Duration) work {
					return call.wrk(t, c.port(p), c.connections, d)
				}})
			}
			for _, p := range proxies[:min(1+c.peers, len(proxies))] {
				if c.port(p) != "" {
					enter(p.name, p, c.call)
				}
			}
			if c.general {
				enter(proxies[0].name+", general path", proxies[0], c.call.offTheFastPath())
			}
			race(t, c.title, contenders...)
		})
	}
}

// Each connection has carried one request, and is then left open.
func TestIdleConnections(t *testing.T) {
	rows := [][]string{{"Server", "None, MB", "1,000, MB", "10,000, MB", "Per connection, kB", "CPU at 10,000, %"}}
	for _, p := range startHTTPProxies(t) {
		var conns []net.Conn
		memory := map[int]float64{}
		for _, count := range []int{0, 1000, 10_000} {
			for len(conns) < count {
				conn, err := smallGET.open(p.http)
				if err != nil {
					t.Fatalf("%s, connection %d: %v", p.name, len(conns), err)
				}
				conns = append(conns, conn)
			}
			memory[count] = float64(residentBytes(t, p.pid))
		}
		const rest = time.Second
		before := cpuTime(t, p.pid)
		time.Sleep(rest)
		busy := cpuTime(t, p.pid) - before
		if err := smallGET.check(conns[0]); err != nil {
			t.Errorf("%s dropped an idle connection: %v", p.name, err)
		}
		for _, conn := range conns {
			_ = conn.(*net.TCPConn).SetLinger(0) // or the ports stay taken for a minute
			conn.Close()
		}
		rows = append(rows, []string{
			p.name, fmt.Sprintf("%.0f", memory[0]/1e6), fmt.Sprintf("%.0f", memory[1000]/1e6), fmt.Sprintf("%.0f", memory[10_000]/1e6),
			fmt.Sprintf("%.1f", (memory[10_000]-memory[1000])/9000/1e3), fmt.Sprintf("%.1f", 100*busy.Seconds()/rest.Seconds()),
		})
	}
	printTable("Idle keep-alive connections", rows)
}
