//go:build bench

package bench

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func startHTTPSidecar(t *testing.T, instances httpInstances) httpProxy {
	return startHTTPSidecarFrom(t, "zksidecar", rig.Binary(t), instances)
}

func startLastRelease(t *testing.T, instances httpInstances) httpProxy {
	if !rig.HasReleased() {
		t.Log("leaving out the last release, which a source archive or a shallow clone lacks")
		return httpProxy{}
	}
	return startHTTPSidecarFrom(t, "Its last release", rig.Released(t, rig.LastRelease), instances)
}

func startHTTPSidecarFrom(t *testing.T, name, binary string, instances httpInstances) httpProxy {
	addr, chroot := zktest.Shared(t)
	zk := zktest.Observe(t, addr+chroot)
	for _, instance := range instances.http1 {
		zk.Put("/dubbo/orders/providers/"+url.QueryEscape("http://"+instance+"/orders"), "")
	}
	for _, instance := range instances.h2c {
		zk.Put("/dubbo/rpc/providers/"+url.QueryEscape("h2c://"+instance+"/rpc"), "")
	}
	tcp, h2 := zktest.Addr(t), zktest.Addr(t)
	sidecar := rig.NewSidecar(t, addr+chroot, "--upstream", "orders=tcp://"+tcp, "--upstream", "rpc="+h2)
	var https string
	if binary == rig.Binary(t) {
		for _, instance := range instances.https {
			zk.Put("/dubbo/secure/providers/"+url.QueryEscape("https://"+instance+"/secure"), "")
		}
		https = zktest.Addr(t)
		sidecar.Args = append(sidecar.Args, "--upstream", "secure="+https, "--upstream-ca", instances.authority)
	}
	sidecar.Args = append([]string{"taskset", "--cpu-list", serverCore(t), binary}, sidecar.Args[1:]...) // as the peers start
	sidecar.Start()
	return httpProxy{name: name, ours: true, pid: sidecar.PID(), http: sidecar.Proxy, bulk: sidecar.Proxy, tcp: tcp, tcpBulk: tcp, h2: h2, https: https}
}

// startHTTPProxies returns the sidecar, its last release and then its peers, all answering.
func startHTTPProxies(t *testing.T) (proxies []httpProxy) {
	instances := startHTTPInstances(t)
	for _, start := range append([]httpStarter{startHTTPSidecar, startLastRelease}, httpPeers...) {
		p := start(t, instances)
		if p.pid == 0 {
			continue
		}
		awaitAnswer(t, p.name, p.http)
		proxies = append(proxies, p)
	}
	return proxies
}

func awaitAnswer(t *testing.T, name, addr string) {
	zktest.Eventually(t, name+" answers", func() bool {
		conn, err := smallGET.open(addr)
		return err == nil && conn.Close() == nil
	})
}

func TestHTTP(t *testing.T) {
	proxies := startHTTPProxies(t)
	firstPeer := slices.IndexFunc(proxies, func(p httpProxy) bool { return !p.ours })
	plain := func(p httpProxy) string { return p.http }
	bulk := func(p httpProxy) string { return p.bulk }
	raw := func(p httpProxy) string { return p.tcp }
	rawBulk := func(p httpProxy) string { return p.tcpBulk }
	https := func(p httpProxy) string { return p.https }
	for _, c := range []struct {
		name, title string
		call        httpCall
		connections int
		port        func(httpProxy) string
		peers       int // how many take part, beside our last release
	}{
		{"get", "Small GET, 32 connections", smallGET, 32, plain, 4},
		{"post", "Small POST with a chunked reply, 32 connections", smallPOST, 32, plain, 4},
		{"single", "Small GET, one connection", smallGET, 1, plain, 1},
		{"connections", "Small GET, a new connection for each, 32 at once", closingGET, 32, plain, 4},
		{"upload", "POST of 100 kB, 8 connections", largePOST, 8, plain, 4},
		{"large", "GET of 1 MB, 8 connections", largeGET, 8, bulk, 4},
		{"https-small", "Small GET from HTTPS instances, 32 connections", smallGET, 32, https, 1},
		{"https-large", "GET of 1 MB from HTTPS instances, 8 connections", largeGET, 8, https, 1},
		{"tcp-small", "Raw TCP, small messages, 32 connections", smallGET, 32, raw, 1},
		{"tcp-large", "Raw TCP, 1 MB replies, 8 connections", largeGET, 8, rawBulk, 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			var candidates []candidate
			for _, p := range proxies[:min(firstPeer+c.peers, len(proxies))] {
				if port := c.port(p); port != "" {
					candidates = append(candidates, candidate{p.name, p.pid, func(t *testing.T, d time.Duration) turnResult {
						return c.call.wrk(t, port, c.connections, d)
					}})
				}
			}
			compare(t, c.title, candidates...)
		})
	}
	t.Run("http2", func(t *testing.T) {
		var candidates []candidate
		for _, p := range proxies {
			if p.h2 != "" {
				candidates = append(candidates, candidate{p.name, p.pid, func(t *testing.T, d time.Duration) turnResult { return h2load(t, p.h2, d) }})
			}
		}
		compare(t, "HTTP/2 on both sides, POST of 100 bytes, 32 streams", candidates...)
	})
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
