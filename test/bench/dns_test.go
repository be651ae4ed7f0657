//go:build bench

package bench

import (
	"net/url"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func startDNSSidecar(t *testing.T) dnsServer {
	addr, chroot := zktest.Shared(t)
	zk := zktest.Observe(t, addr+chroot)
	for _, service := range dnsServices {
		for _, host := range service.hosts() {
			zk.Put("/dubbo/"+service.name+"/providers/"+url.QueryEscape("http://"+host+":8080/"+service.name), "")
		}
	}
	sidecar := rig.StartSidecar(t, addr+chroot)
	return dnsServer{name: "zksidecar", pid: sidecar.PID(), addr: sidecar.DNS, domain: "zk.local"}
}

func TestDNS(t *testing.T) {
	servers := append([]dnsServer{startDNSSidecar(t)}, startDNSPeers(t)...)

	type generator func(dnsTarget, *testing.T, time.Duration) (int, time.Duration)
	dnsperf := func(args ...string) generator {
		return func(d dnsTarget, t *testing.T, length time.Duration) (int, time.Duration) {
			return d.dnsperf(t, length, args...)
		}
	}
	for _, c := range []struct {
		name, title string
		service     dnsService
		generate    generator
	}{
		{"small", "3 instances, dnsperf", small, dnsperf()},
		{"large", "70 instances with EDNS, dnsperf", large, dnsperf()},
		{"saturated", "3 instances, saturated", small, dnsTarget.saturate},
		{"paced", "3 instances, dnsperf at 5,000 queries a second", small, dnsperf("-Q", "5000")},
	} {
		t.Run(c.name, func(t *testing.T) {
			var candidates []candidate
			for _, server := range servers {
				target := dnsTarget{server, c.service}
				zktest.Eventually(t, server.name+" lists every instance", func() bool {
					_, err := target.ask()
					return err == nil
				})
				candidates = append(candidates, candidate{server.name, server.pid, func(t *testing.T, length time.Duration) turnResult {
					return target.under(t, func() (int, time.Duration) { return c.generate(target, t, length) })
				}})
			}
			compare(t, c.title, candidates...)
		})
	}
}
