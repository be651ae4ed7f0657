//go:build operate

package operate

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestPageFindsOneAmongMany(t *testing.T) {
	connect := rig.Parallel(t)
	zk := zktest.Observe(t, connect)
	for i := range 100 {
		putProvider(zk, "large", fmt.Sprintf("http://127.0.1.%d:8080/large", i+1))
	}
	for i := range 59 {
		putProvider(zk, fmt.Sprintf("service-%02d", i), fmt.Sprintf("http://127.0.2.%d:8080/x", i+1))
	}
	zk.Put("/dubbo/retired/providers", "") // Dubbo never deletes a directory
	sidecar := rig.StartSidecar(t, connect, "--watch=*", "--watch=nosuch")
	b := startBrowser(t)
	b.open("http://" + sidecar.Admin + "/")
	b.await(".heading", "61 services · 159 instances")
	b.await("header.warn h1", "nosuch is unknown")
	b.await("tbody", "retired unused")

	zk.Remove("/dubbo/service-58/providers")
	b.await("header.bad h1", "service-58 has no instance")
	b.await("tbody tr:first-child", "service-58 down")
	b.await(".pager", "1 to 50 of 61")
	b.checkLayout("many")
	b.click("[rel=next]")
	b.await("tbody", "service-57")

	b.filter("down")
	b.await(".followed", "service-58.zk.local")
	b.filter("SERVICE-42")
	b.await(".followed", "service-42.zk.local")
	b.filter("127.0.1.87")
	if rows := b.text("tbody tr"); b.count("tbody tr") != "1" || !strings.HasPrefix(rows, "127.0.1.87:8080") {
		t.Errorf("the filter finds %s", rows)
	}
	b.filter("large")
	b.await(".pager", "10 of 100")
	b.click(".pager a")
	b.click("[rel=next]")
	b.await("tbody tr:last-child", "127.0.1.100:8080")
	b.checkLayout("service")
	sidecar.Get("/retired/")
	b.await("header.bad", "retired has no instance")
	if len(b.problems) > 0 {
		t.Errorf("the browser reports: %q", b.problems)
	}
}

func TestPageNamesTheWorstServiceAndACommandThatWorks(t *testing.T) {
	connect := rig.Parallel(t)
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
		_, _ = io.WriteString(w, "<!doctype html><title>No database</title>"+strings.Repeat("<p>Sorry.</p>", 100))
	}))
	defer broken.Close()
	file := rig.TempFile(t, "sidecar.yaml", fmt.Sprintf(`services:
  - {service: pay$api, port: 1, check: "exec:true"}
  - {service: stock, port: 2, check: "exec:true"}
  - {service: web, port: 3, check: "%s/"}`, broken.URL))
	sidecar := rig.StartSidecar(t, connect, append([]string{"--config", file}, rig.Fast...)...)
	sidecar.Command("maint", "on", "--service=pay$api", "--reason=disk: Bob`s ticket")
	sidecar.Command("maint", "on", "--service=stock")

	b := startBrowser(t)
	b.open("http://" + sidecar.Admin + "/")
	b.await("header.bad h1", "web is not getting traffic: the check")
	b.await("h1 > span", ": No database)")
	b.await("#notices li", "pay$api is not getting traffic: it is in maintenance (disk: Bob`s ticket). To end that, run zksidecar maint off")
	b.checkLayout("services")

	shown := b.text("#notices li:first-child code")
	rig.Output(t, "sh", "-c", rig.Binary(t)+strings.TrimPrefix(shown, "zksidecar"))
	zktest.Eventually(t, shown+" registers the service", func() bool { return sidecar.Status().Services[0].Phase == api.Registered })
	if other := sidecar.Status().Services[1]; other.Phase != api.InMaintenance {
		t.Errorf("after %s: %s", shown, other.Summary)
	}
}

func TestPageStaysRedWhileEveryListedInstanceIsDead(t *testing.T) {
	connect := rig.Parallel(t)
	zk, late := zktest.Observe(t, connect), rig.NewService(t, rig.Loopback(21))
	putProvider(zk, "billing", "http://"+late.Addr+"/billing")
	sidecar := rig.StartSidecar(t, connect)
	sidecar.AwaitInstances("billing", late.Addr)
	sidecar.Get("/billing/")
	zktest.Eventually(t, "the ejection is over", func() bool { return !sidecar.Status().Followed[0].Traffic[0].Ejected() })

	b := startBrowser(t)
	b.open("http://" + sidecar.Admin + "/")
	b.await("header.bad h1", "billing has no working instance")
	b.await("tbody", late.Addr+" not answering")
	late.Start()
	sidecar.Get("/billing/")
	b.await("header.good h1", "it only finds others")
}

func TestPageShowsAStandbyAsSound(t *testing.T) {
	connect := rig.Parallel(t)
	primary, _ := rig.StartOrders(t, connect, rig.Loopback(11), "--exclusive")
	standby := rig.StartService(t, rig.Loopback(12))
	sidecar := rig.StartSidecar(t, connect, standby.Flags("orders", append([]string{"--exclusive"}, rig.Fast...)...)...)

	b := startBrowser(t)
	b.open("http://" + sidecar.Admin + "/")
	b.await("header.good h1", "it is a healthy standby")
	b.await("[aria-label='Host service'] h2", "orders standby exclusive")
	b.checkLayout("standby")
	b.open("http://" + sidecar.Admin + "/fleet?service=orders")
	b.await("h3", "1 healthy · 0 sick · 0 disabled · 1 on standby")
	b.checkLayout("fleet-standby")
	b.await("tbody", standby.Addr+" http standby")
	b.await(".why", "another instance is the primary")
	b.await("tbody", primary.Addr+" http healthy")
}

func TestServicesNamedInChineseHaveNamesOfTheirOwn(t *testing.T) {
	connect := rig.Parallel(t)
	orders, bills := rig.StartService(t, rig.Loopback(21)), rig.StartService(t, rig.Loopback(22))
	putProvider(zktest.Observe(t, connect), "账单", "http://"+bills.Addr+"/")
	sidecar := rig.StartSidecar(t, connect, orders.Flags("订单", rig.Fast...)...)
	proxying := rig.StartSidecar(t, connect, "--dns-to-proxy=账单")
	sidecar.AwaitInstances("订单", orders.Addr)

	b := startBrowser(t)
	b.open("http://" + sidecar.Admin + "/")
	encoded := func(name string) string { return b.eval(`new URL("http://` + name + `.zk.local").hostname`) }
	b.await(".followed h3", "订单 "+encoded("订单"))
	for host, addr := range map[string]string{encoded("订单"): orders.Addr, encoded("账单"): bills.Addr} {
		sidecar.AwaitInstances(host, addr)
		if answer := sidecar.Ask("udp", host, dns.TypeA).Answer; len(answer) != 1 || !strings.HasPrefix(addr, answer[0].(*dns.A).A.String()+":") {
			t.Errorf("%s resolves to %v, want %s", host, answer, addr)
		}
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+sidecar.Proxy, nil)
		req.Host = host
		resp, err := rig.Client.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if !strings.Contains(string(body), addr) {
			t.Errorf("%s leads to %s, want %s", host, body, addr)
		}
	}
	proxying.AwaitInstances("订单", orders.Addr)
	for name, addr := range map[string]string{"订单": orders.Addr, "账单": proxying.Proxy} {
		if answer := proxying.Ask("udp", encoded(name), dns.TypeA).Answer; len(answer) != 1 || !strings.HasPrefix(addr, answer[0].(*dns.A).A.String()+":") {
			t.Errorf("with --dns-to-proxy, %s resolves to %v, want %s", name, answer, addr)
		}
	}
	if _, body := sidecar.Get("/" + url.PathEscape("账单") + "/"); !strings.Contains(body, bills.Addr) {
		t.Errorf("the path leads to %s", body)
	}
}
