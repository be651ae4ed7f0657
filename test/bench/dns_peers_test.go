//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/zktest"
)

// dnsServer is a running name server that knows each of dnsServices.
type dnsServer struct {
	name   string
	pid    int
	addr   string
	domain string
}

// dnsService is a service with a number of instances, each at its own address.
type dnsService struct {
	name      string
	instances int
}

var (
	small       = dnsService{"small", 3}
	large       = dnsService{"large", 70}
	dnsServices = []dnsService{small, large}
)

func (s dnsService) hosts() []string {
	hosts := make([]string, s.instances)
	for i := range hosts {
		hosts[i] = fmt.Sprintf("127.1.0.%d", i+1)
	}
	return hosts
}

// perInstance formats a text for each instance, given its service and its address.
func perInstance(format string) []string {
	var texts []string
	for _, service := range dnsServices {
		for _, host := range service.hosts() {
			texts = append(texts, fmt.Sprintf(format, service.name, host))
		}
	}
	return texts
}

// startDNSPeers starts each peer in its cheapest form: only Consul shuffles its
// answers, and none logs or counts its queries.
func startDNSPeers(t *testing.T) []dnsServer {
	zone := writeFile(t, "zone", "$ORIGIN zk.local.\n$TTL 0\n@ SOA ns hostmaster 1 3600 600 86400 0\n@ NS ns\nns A 127.0.0.1\n"+
		strings.Join(perInstance("%s A %s\n"), ""))
	peers := []dnsServer{startKnot(t, zone), startDnsmasq(t)}
	if program, ok := optionalTool(t, "coredns"); ok {
		peers = append(peers, startCoreDNS(t, program, zone))
	}
	if program, ok := optionalTool(t, "consul"); ok {
		peers = append(peers, startConsul(t, program))
	}
	return peers
}

func dnsPeer(name string, pid, port int) dnsServer {
	return dnsServer{name: name, pid: pid, addr: fmt.Sprint("127.0.0.1:", port), domain: "zk.local"}
}

func startKnot(t *testing.T, zone string) dnsServer {
	program, port := tool(t, "knotd"), zktest.Port(t)
	config := writeFile(t, "knot.conf", fmt.Sprintf(`
server:
  listen: 127.0.0.1@%[1]d
  rundir: %[2]s
  udp-workers: 1
  tcp-workers: 1
  background-workers: 1
database:
  storage: %[2]s
zone:
  - domain: zk.local
    file: %[3]s
`, port, t.TempDir(), zone))
	return dnsPeer(versioned(t, "Knot", program, "--version"), startPeer(t, program, "--config", config), port)
}

func startDnsmasq(t *testing.T) dnsServer {
	program, port := tool(t, "dnsmasq"), zktest.Port(t)
	hosts := writeFile(t, "hosts", strings.Join(perInstance("%[2]s %[1]s.zk.local\n"), ""))
	pid := startPeer(t, program, "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
		"--addn-hosts="+hosts, "--bind-interfaces", "--listen-address=127.0.0.1", fmt.Sprint("--port=", port))
	return dnsPeer(versioned(t, "dnsmasq", program, "--version"), pid, port)
}

func startCoreDNS(t *testing.T, program, zone string) dnsServer {
	port := zktest.Port(t)
	config := writeFile(t, "Corefile", fmt.Sprintf("zk.local:%d {\n  bind 127.0.0.1\n  file %s\n}\n", port, zone))
	return dnsPeer(versioned(t, "CoreDNS", program, "-version"), startPeer(t, program, "-conf", config), port)
}

func startConsul(t *testing.T, program string) dnsServer {
	port := zktest.Port(t)
	config := writeFile(t, "consul.json", fmt.Sprintf(`{
  "bind_addr": "127.0.0.1", "client_addr": "127.0.0.1", "node_name": "bench",
  "disable_update_check": true, "log_level": "err", "connect": {"enabled": false},
  "ports": {"dns": %d, "server": %d, "serf_lan": %d, "serf_wan": -1, "http": -1, "grpc": -1},
  "services": [%s]
}`, port, zktest.Port(t), zktest.Port(t),
		strings.Join(perInstance(`{"id": "%[1]s-%[2]s", "name": "%[1]s", "address": "%[2]s", "port": 8080}`), ",")))
	peer := dnsPeer(versioned(t, "Consul", program, "version"), startPeer(t, program, "agent", "-dev", "-config-file", config), port)
	peer.domain = "service.consul"
	return peer
}
