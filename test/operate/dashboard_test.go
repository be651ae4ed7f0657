//go:build operate

package operate

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

type promSeries struct{ Metric map[string]string }

// A real Prometheus scrapes a sidecar in trouble, and runs each of the dashboard's queries.
func TestTheDashboardQueriesRealMetrics(t *testing.T) {
	zk := rig.Parallel(t)
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	if err := json.Unmarshal([]byte(contentOf(t, "examples/prometheus/grafana-dashboard.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatal("no panels", err)
	}
	_, sidecar := rig.StartOrders(t, zk, rig.Loopback(11))
	sick := rig.StartFakeInstance(t)
	sick.Sickness.Store(&rig.Sicknesses[0])
	sick.Register(zktest.Observe(t, zk), "orders", "")
	prometheus := zktest.Addr(t)
	config := fmt.Sprintf("scrape_configs: [{job_name: zksidecar, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", sidecar.Admin)
	rig.NewProcess(t, zktest.NeedProgram(t, "prometheus"), "--config.file", rig.TempFile(t, "prometheus.yml", config),
		"--storage.tsdb.path", t.TempDir(), "--web.listen-address", prometheus).Start()
	zktest.Eventually(t, "Prometheus is ready", func() bool {
		res, err := rig.Client.Get("http://" + prometheus + "/-/ready")
		return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
	})

	variables := strings.NewReplacer("$job", ".*", "$instance", ".*", "$service", ".*", "$__rate_interval", "5m")
	query := func(expr string) []promSeries {
		status, body := rig.Fetch(t, http.MethodGet, "http://"+prometheus+"/api/v1/query?query="+url.QueryEscape(variables.Replace(expr)))
		var reply struct {
			Data struct {
				Result []promSeries
			}
		}
		if err := json.Unmarshal([]byte(body), &reply); err != nil || status != http.StatusOK {
			t.Fatalf("%s: %s", expr, body)
		}
		return reply.Data.Result
	}
	zktest.Eventually(t, "Prometheus has seen the sick instance twice", func() bool {
		rig.SendSteadily("http://"+sidecar.Proxy+"/orders/", 20, 5*time.Millisecond)
		// The subqueries below see a scrape only from their next step on.
		return len(query("last_over_time(rate(zksidecar_proxy_outlier[5m])[2m:200ms])")) > 0
	})

	selectors := regexp.MustCompile(`\b(?:zksidecar|process|go)_\w+(?:\{[^}]*\})?`)
	checkSelectors := func(where, expr string) {
		found := selectors.FindAllString(expr, -1)
		if len(found) == 0 {
			t.Errorf("%s names no metric", where)
		}
		for _, selector := range found {
			if len(query("last_over_time("+selector+"[5m])")) == 0 {
				t.Errorf("%s uses %s, which matches nothing", where, selector)
			}
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			checkSelectors(variable.Name, variable.Query)
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			checkSelectors(panel.Title, target.Expr)
			query(target.Expr)
			// Without the filters for trouble, each query has series, and these have the labels of its legend.
			series := query("last_over_time((" + strings.ReplaceAll(target.Expr, "> 0", ">= 0") + ")[2m:200ms])")
			for _, label := range regexp.MustCompile(`\{\{(\w+)\}\}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				if !slices.ContainsFunc(series, func(s promSeries) bool { return s.Metric[label[1]] != "" }) {
					t.Errorf("%s has no series with the label %s", panel.Title, label[1])
				}
			}
		}
	}
}
