//go:build fleet

package fleet

import (
	"net/http"
	"slices"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestReadersUseThePrimaryWhileThereIsNoReplica(t *testing.T) {
	w := newWorkstation(t)
	primary, port := rig.StartService(t, "127.0.0.41"), zktest.Addr(t)
	caller := rig.StartSidecar(t, w.zk, slices.Concat(rig.Fast, primary.Flags("Db", "--exclusive", "--upstream", "orders=tcp://"+port))...)
	caller.AwaitPhase(api.Registered)
	proxied := rig.StartSidecar(t, w.zk, "--dns-to-proxy=*")
	w.run("policy", "set", "first", "fallback=orders", "--force")
	w.says(w.run("policy", "set", "orders", "fallback=db.zk.local", "--force"), "fallback=Db")
	for want, args := range map[string][]string{
		"loop: orders -> first -> orders": {"orders", "fallback=first"},
		"loop: first -> first":            {"first", "fallback=first"},
		"no such service":                 {"orders", "fallback=other"},
		"exclusive":                       {"Db", "fallback=first"},
	} {
		w.says(w.try(append([]string{"policy", "set"}, args...)...).Stderr, want)
	}

	expect := func(service *rig.Service, ip string) {
		t.Helper()
		caller.AwaitInstances("orders", service.Addr)
		answered, _ := whoAnswers(caller)
		resolved, _ := whoResolves(caller)
		_, tunnelled := rig.Fetch(t, http.MethodGet, "http://"+port)
		if srv := caller.Ask("udp", "_orders._tcp.zk.local", dns.TypeSRV); answered != ip || resolved != ip || tunnelled != service.Addr || len(srv.Answer) != 1 {
			t.Errorf("want %s, got %s by HTTP, %s by DNS, %s in a tunnel, and %v", ip, answered, resolved, tunnelled, srv.Answer)
		}
		rig.Client.CloseIdleConnections()
	}
	expect(primary, "127.0.0.41")
	w.says(caller.Command("status").Stdout, "orders has no instance: its traffic goes to its fallback, Db.")
	w.says(w.try("instances", "orders").Stderr, "its traffic goes to Db")
	proxied.AwaitInstances("orders", primary.Addr)
	if ip, err := whoResolves(proxied); ip != "127.0.0.1" {
		t.Errorf("--dns-to-proxy gives %s, %v", ip, err)
	}
	replica, sidecar := rig.StartOrders(t, w.zk, "127.0.0.42")
	expect(replica, "127.0.0.42")
	sidecar.Command("drain")
	expect(primary, "127.0.0.41")
}
