//go:build operate

package operate

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func scrapeText(t *testing.T, s *rig.Sidecar) string {
	t.Helper()
	status, text := rig.Fetch(t, http.MethodGet, "http://"+s.Admin+"/metrics")
	if status != http.StatusOK {
		t.Fatalf("/metrics: %d %s", status, text)
	}
	return text
}

// scrape maps each of the sidecar's own series, less "zksidecar_", to its value.
func scrape(t *testing.T, s *rig.Sidecar) map[string]float64 {
	t.Helper()
	values := map[string]float64{}
	for _, match := range regexp.MustCompile(`(?m)^zksidecar_(.*) (\S+)$`).FindAllStringSubmatch(scrapeText(t, s), -1) {
		values[match[1]], _ = strconv.ParseFloat(match[2], 64)
	}
	return values
}

func TestMetricsFollowTheSidecar(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	relay := zktest.NewRelay(t, addr)
	// The check is given twice, which must not fail the scrape.
	service, sidecar := rig.StartOrders(t, relay.Addr+chroot, rig.Loopback(11), "--check=/health")
	sidecar.AwaitInstances("orders", service.Addr)
	host := func(name, label string) string {
		return fmt.Sprintf(`%s{address=%q,%sservice="orders"}`, name, service.Addr, label)
	}
	await := func(series string, least, most float64) {
		t.Helper()
		zktest.Eventually(t, fmt.Sprintf("%s is from %v to %v", series, least, most), func() bool {
			value, ok := scrape(t, sidecar)[series]
			return ok && least <= value && value <= most
		})
	}
	const check, many = `check="/health",`, 1e12

	sidecar.Get("/orders/")
	sidecar.Ask("udp", "orders.zk.local", dns.TypeA)
	for _, series := range []string{
		host("service_phase", `phase="registered",`), host("registered_nodes", ""), host("check_passing", check),
		"zookeeper_connected", "zookeeper_sessions_total", `instances{service="orders"}`,
		`proxy_requests_total{code="2xx",service="orders"}`, `dns_responses_total{rcode="NOERROR",source="sidecar",type="A"}`,
	} {
		await(series, 1, 1)
	}
	await(host("last_deregistration_timestamp_seconds", ""), 0, 0)
	await(`stale_seconds{service="orders"}`, 0, 0)

	before := slices.Sorted(maps.Keys(scrape(t, sidecar)))
	for i := range 20 {
		name := fmt.Sprintf("madeup%d", i)
		for _, name := range []string{name, name + ".orders"} {
			sidecar.Get("/" + name + "/")
			sidecar.Ask("udp", name+".zk.local", uint16(100+i))
			sidecar.Instances(name)
		}
	}
	if after := slices.Sorted(maps.Keys(scrape(t, sidecar))); !slices.Equal(before, after) {
		t.Errorf("callers' names changed the series to %v", after)
	}

	service.SetHealthy(false)
	await(host("service_phase", `phase="unhealthy",`), 1, 1)
	await(host("check_passing", check), 0, 0)
	await(host("check_failures_total", check), 3, many)
	await(host("registered_nodes", ""), 0, 0)
	await(host("last_deregistration_timestamp_seconds", ""), 1e9, many)
	await(`instances{service="orders"}`, 0, 0)

	relay.Refuse()
	await("zookeeper_connected", 0, 0)
	await(`stale_seconds{service="orders"}`, 0.1, 60)
	if err := zktest.Expire(relay); err != nil {
		t.Fatal(err)
	}
	relay.Heal()
	await("zookeeper_sessions_total", 2, many)
	await(`stale_seconds{service="orders"}`, 0, 0)
}

func TestAlertRulesAndTheManualFitTheMetrics(t *testing.T) {
	zk := rig.Parallel(t)
	service, sidecar := rig.StartOrders(t, zk, rig.Loopback(11), "--dns-forward", zktest.Addr(t))
	sidecar.AwaitInstances("orders", service.Addr)
	sick := rig.StartFakeInstance(t) // some series exist only for one
	sick.Sickness.Store(&rig.Sicknesses[0])
	sick.Register(zktest.Observe(t, zk), "orders", "")
	var metrics string
	zktest.Eventually(t, "the sick instance is passed over", func() bool {
		rig.SendSteadily("http://"+sidecar.Proxy+"/orders/", 20, time.Millisecond)
		metrics = scrapeText(t, sidecar)
		return strings.Contains(metrics, "zksidecar_proxy_outlier{")
	})
	name := regexp.MustCompile(`zksidecar_\w+`)
	for _, used := range name.FindAllString(contentOf(t, "examples/prometheus/alerts.yml"), -1) {
		if !strings.Contains(metrics, "# TYPE "+used+" ") {
			t.Errorf("an alert uses %s, which is not exported", used)
		}
	}
	manual := contentOf(t, "docs/monitoring.md") + contentOf(t, "docs/dns.md")
	for _, match := range regexp.MustCompile(`# TYPE zksidecar_(?:dns_)?(\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("the manual lacks %s", match[1])
		}
	}

	promtool := zktest.NeedProgram(t, "promtool")
	for _, args := range []string{"check metrics", "check rules alerts.yml", "test rules alerts_test.yml"} {
		cmd := exec.Command(promtool, strings.Fields(args)...)
		cmd.Dir, cmd.Stdin = "../../examples/prometheus", strings.NewReader(metrics)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}

// contentOf reads a file of the checkout.
func contentOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile("../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestAccessLog(t *testing.T) {
	zk := rig.Parallel(t)
	service, quiet := rig.StartOrders(t, zk, rig.Loopback(11))
	logging := rig.StartSidecar(t, zk, "--access-log", "--log-format=json", "--log-level=warn")
	for _, sidecar := range []*rig.Sidecar{quiet, logging} {
		sidecar.AwaitInstances("orders", service.Addr)
		sidecar.Get("/orders/items?token=secret")
		sidecar.Get("/nothing/")
	}
	logging.AwaitOutput("unknown-service")
	logging.AwaitOutput("/items")

	type entry struct {
		Msg, Method, Service, Instance, Error string
		Status                                int
	}
	var got []entry
	for line := range strings.Lines(logging.Output()) {
		var e entry
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		got = append(got, e)
	}
	for _, want := range []entry{{"request", "GET", "orders", service.Addr, "", 200}, {"request", "GET", "", "", "unknown-service", 404}} {
		if !slices.Contains(got, want) {
			t.Errorf("the log lacks %+v", want)
		}
	}
	if strings.Contains(logging.Output(), "secret") || strings.Contains(quiet.Output(), "msg=request") {
		t.Errorf("a query was logged, or a request without --access-log")
	}
	t.Log(logging.Output())
}
