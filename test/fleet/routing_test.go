//go:build fleet

package fleet

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"syscall"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestCanaryAtFivePercent(t *testing.T) {
	w := newWorkstation(t)
	const canaryIP = "127.0.0.21"
	first, caller := rig.StartOrders(t, w.zk, "127.0.0.11")
	callers := []*rig.Sidecar{caller}
	defer keepCalling(t, caller)()

	w.setPolicy("orders", callers, "split=canary:5")
	canary, _ := rig.StartOrders(t, w.zk, canaryIP, "--tag=canary", "--format=curator")
	caller.AwaitInstances("orders", first.Addr, canary.Addr)
	expectShare(t, caller, canaryIP, 5, 1)
	w.says(caller.Command("status").Stdout, "split=canary:5, set by ", "95% to "+first.Addr+", 5% to "+canary.Addr)

	second, _ := rig.StartOrders(t, w.zk, "127.0.0.12", "--weight=5000")
	caller.AwaitInstances("orders", first.Addr, second.Addr, canary.Addr)
	expectShare(t, caller, canaryIP, 5, 1)

	w.setPolicy("orders", callers, "split=canary:0")
	expectShare(t, caller, canaryIP, 0, 1)
	if _, got := caller.Get("/canary.orders/"); got != canary.Addr {
		t.Errorf("after the rollback, canary.orders gives %q", got)
	}
	w.setPolicy("orders", callers, "split=canary:100")
	expectShare(t, caller, canaryIP, 100, 1)

	canary.Kill()
	caller.AwaitInstances("orders", first.Addr, second.Addr)
	expectShare(t, caller, canaryIP, 0, 1)
}

func TestTwoDataCentres(t *testing.T) {
	w := newWorkstation(t)
	const nearIP, farIP = "127.0.0.11", "127.0.0.21"
	near, nearSidecar := rig.StartOrders(t, w.zk, nearIP, "--zone=dc-a", "--format=curator")
	far, farSidecar := rig.StartOrders(t, w.zk, farIP, "--zone=dc-b", "--weight=300")
	settings := rig.TempFile(t, "zksidecar.yaml", "zone: dc-a\n")
	caller := rig.StartSidecar(t, w.zk, "--config", settings)
	for _, s := range []*rig.Sidecar{caller, farSidecar} {
		s.AwaitInstances("orders", near.Addr, far.Addr)
	}
	defer keepCalling(t, caller)()
	expectShare(t, caller, nearIP, 100, 1)
	expectShare(t, farSidecar, farIP, 100, 1)
	caller.AwaitInstances("dc-b.orders", far.Addr)

	// With an eighth of the weight, dc-a has half of what it needs.
	w.run("weight", "orders", far.Addr, "700")
	zktest.Eventually(t, "the weight counts", func() bool {
		got, _ := caller.Service("orders")
		return len(got.Instances) == 2 && got.Instances[1].Weight == 700
	})
	expectShare(t, caller, nearIP, 50, 5)
	w.run("weight", "orders", far.Addr, "reset")

	near.Kill()
	caller.AwaitInstances("orders", far.Addr)
	expectShare(t, caller, farIP, 100, 1)
	near.Start()
	nearSidecar.AwaitPhase(api.Registered)
	caller.AwaitInstances("orders", near.Addr, far.Addr)
	zktest.Eventually(t, "traffic returns", func() bool { ip, _ := whoAnswers(caller); return ip == nearIP })
	expectShare(t, caller, nearIP, 100, 1)

	if err := os.WriteFile(settings, []byte("zone: dc-b\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	caller.Signal(syscall.SIGHUP)
	caller.AwaitOutput("reloaded")
	expectShare(t, caller, farIP, 100, 1)
	w.says(caller.Command("status").Stdout, "dc-b, which traffic stays in")
}

func TestAServiceHasItsOwnTimeoutAndCertificateName(t *testing.T) {
	w := newWorkstation(t)
	// The certificate names example.com and 127.0.0.1, and the service listens elsewhere.
	shop := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write([]byte(r.TLS.ServerName)) }))
	shop.Listener.Close()
	shop.Listener = listenAt(t, "127.0.0.31")
	shop.StartTLS()
	defer shop.Close()
	w.nodes.Put("/dubbo/shop/providers/"+url.QueryEscape(shop.URL+"/shop"), "")
	authority := rig.TempFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: shop.Certificate().Raw})))
	orders, caller := rig.StartOrders(t, w.zk, "127.0.0.11", "--upstream-ca", authority)
	w.putProvider("reports", orders.Addr)
	expect := func(path string, wantStatus int, words string) {
		t.Helper()
		status, body := caller.Get(path)
		w.says(body, words)
		if status != wantStatus {
			t.Errorf("%s gives %d, want %d", path, status, wantStatus)
		}
	}

	expect("/shop/", http.StatusBadGateway, "x509")
	w.setPolicy("shop", []*rig.Sidecar{caller}, "host=example.net:8443")
	expect("/shop/", http.StatusBadGateway, "not example.net")
	w.setPolicy("shop", []*rig.Sidecar{caller}, "tls-name=example.org")
	expect("/shop/", http.StatusBadGateway, "not example.org")
	w.setPolicy("shop", []*rig.Sidecar{caller}, "tls-name=example.com")
	expect("/shop/", http.StatusOK, "example.com")

	w.setPolicy("orders", []*rig.Sidecar{caller}, "response-timeout=50ms")
	expect("/orders/?sleep=10s", http.StatusGatewayTimeout, "timeout")
	caller.AwaitInstances("reports", orders.Addr)
	expect("/reports/?sleep=300ms", http.StatusOK, orders.Addr)
}
