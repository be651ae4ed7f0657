package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func mustSucceed(t *testing.T, result rig.Result) {
	t.Helper()
	if result.Status != 0 {
		t.Fatalf("%+v", result)
	}
}

func accepts(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	return err == nil && conn.Close() == nil
}

func TestReloadAddsAndRemovesUpstreams(t *testing.T) {
	zk := rig.Parallel(t)
	raw := zktest.Addr(t)
	web := zktest.Addr(t)
	service, _ := rig.StartOrders(t, zk, "127.0.0.1")
	s, reload := startFromFile(t, zk, "upstream: [orders=tcp://"+raw+"]")
	open := openTunnel(t, raw)

	mustSucceed(t, reload("upstream: [orders="+web+"]"))
	if _, body := rig.Fetch(t, http.MethodGet, "http://"+web); body != service.Addr || accepts(raw) {
		t.Errorf("the new port gave %q, and the old one is open: %v", body, accepts(raw))
	}
	open.use()

	free := zktest.Addr(t)
	result := reload(fmt.Sprintf("domain: corp\nupstream: [orders=%s, db=%s]\n%sport: 80", free, service.Addr, alwaysUp))
	if result.Status != 2 || !strings.Contains(result.Stderr, "--upstream db: "+service.Addr+" is already in use") {
		t.Errorf("%+v", result)
	}
	if status := s.Status(); accepts(free) || !accepts(web) || len(status.Services) > 0 || status.Domains[0] != "zk.local" {
		t.Errorf("a refused reload changed something: %+v", status)
	}
}

func TestReloadAppliesEverySetting(t *testing.T) {
	zk := rig.Parallel(t)
	service, provider := rig.StartOrders(t, zk, "127.0.0.1")
	s, reload := startFromFile(t, zk, "services: []")
	result := reload("domain: corp\ndns-ttl: 7s\nwatch: orders.corp\nhold: 5s\nresponse-timeout: 50ms\nstop-timeout: 1s\n" +
		"log-format: json\naccess-log: true\nlog-level: error")
	mustSucceed(t, result)
	if result.Stdout != "Reloaded the settings.\n" {
		t.Error(result.Stdout)
	}
	zktest.Eventually(t, "orders is followed", func() bool { return len(s.Status().Followed) == 1 })
	for _, network := range []string{"udp", "tcp"} {
		if reply := s.Ask(network, "orders.corp", dns.TypeA); len(reply.Answer) != 1 || reply.Answer[0].Header().Ttl != 7 {
			t.Error(reply)
		}
		if reply := s.Ask(network, "orders.zk.local", dns.TypeA); reply.Rcode != dns.RcodeRefused {
			t.Error(reply)
		}
	}
	s.AwaitInstances("orders.corp", service.Addr)
	if status, body := s.Get("/orders.corp/?sleep=20s"); status != http.StatusGatewayTimeout {
		t.Errorf("%d %s", status, body)
	}
	s.AwaitOutput(`"msg":"request"`)
	if strings.Contains(s.Output(), "reloaded") {
		t.Errorf("the level does not apply:\n%s", s.Output())
	}

	s.Stop()
	s.Env = slices.DeleteFunc(s.Env, func(v string) bool { return strings.HasPrefix(v, "ZKSIDECAR_DNS_FORWARD=") })
	writeFile(t, s.Args[slices.Index(s.Args, "--config")+1], "dns-forward: off")
	s.Start()
	mustSucceed(t, reload("domain: corp\ndns-forward: "+provider.DNS))
	if reply := s.Ask("udp", "orders.zk.local", dns.TypeA); len(reply.Answer) != 1 {
		t.Errorf("forwarded: %v", reply)
	}
}

// startWithListenersInFile starts a sidecar whose file, and not its environment, gives the
// listeners. write replaces that file with the addresses that s then has.
func startWithListenersInFile(t *testing.T, zk, text string) (s *rig.Sidecar, write func()) {
	file := rig.TempFile(t, "sidecar.yaml", "")
	s = rig.NewSidecar(t, zk, slices.Concat(rig.Fast, []string{"--config", file})...)
	s.Env = slices.DeleteFunc(s.Env, func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return slices.Contains([]string{"ZKSIDECAR_DNS", "ZKSIDECAR_PROXY", "ZKSIDECAR_ADMIN"}, name)
	})
	write = func() {
		writeFile(t, file, fmt.Sprintf("dns: %s\nproxy: %s\nadmin: %s\n%s", s.DNS, s.Proxy, s.Admin, text))
	}
	write()
	s.Start()
	return s, write
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestReloadMovesListeners(t *testing.T) {
	s, write := startWithListenersInFile(t, rig.Parallel(t), alwaysUp+"port: 80")
	mustSucceed(t, s.Command("maint", "on"))
	oldDNS, oldAdmin := s.DNS, s.Admin
	s.DNS, s.Proxy, s.Admin = s.Proxy, "off", zktest.Addr(t)
	write()
	mustSucceed(t, rig.Run(t, "reload", "--admin", oldAdmin))
	s.Ask("udp", "orders.zk.local", dns.TypeA)
	s.Ask("tcp", "orders.zk.local", dns.TypeA)
	if l := s.Status().Listeners; l.Proxy.IsValid() || l.DNS.String() != s.DNS || accepts(oldAdmin) {
		t.Errorf("%+v", l)
	}
	zktest.Eventually(t, "the old DNS port is closed", func() bool { return !accepts(oldDNS) })

	// The maintenance of the whole host is saved under the address of the API.
	s.Kill()
	s.Args = append(s.Args, "--service=added")
	s.Start()
	s.AwaitPhase(api.InMaintenance)
}
