//go:build fleet

package fleet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// activeTargets describes each target that Prometheus has scraped.
func activeTargets(prometheus string) (targets []string) {
	res, err := rig.Client.Get("http://" + prometheus + "/api/v1/targets")
	if err != nil {
		return nil
	}
	defer res.Body.Close()
	var reply struct {
		Data struct {
			ActiveTargets []struct {
				Labels, DiscoveredLabels map[string]string
				Health                   string
			}
		}
	}
	_ = json.NewDecoder(res.Body).Decode(&reply) // it answers with text while it starts
	for _, target := range reply.Data.ActiveTargets {
		if target.Health != "unknown" {
			targets = append(targets, fmt.Sprint(target.DiscoveredLabels["__meta_zksidecar_state"], " ", target.Labels))
		}
	}
	slices.Sort(targets)
	return targets
}

func TestPrometheusFindsEveryInstance(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	first, second := rig.StartService(t, rig.Loopback(11)), rig.StartService(t, rig.Loopback(12))
	second.SetHealthy(false)
	start := func(s *rig.Service, flags ...string) *rig.Sidecar {
		return rig.StartSidecar(t, addr+chroot, s.Flags("orders", append(flags, rig.Fast...)...)...)
	}
	sidecar := start(first, "--zone=dc-a", "--tag=blue", "--tag=eu", "--meta", `rack="7"`, "--meta=db.password=hush", "--meta=odd.name-1=x")
	start(second, "--meta=build=42")
	sidecar.AwaitInstances("orders", first.Addr)

	example := textOf("../../examples/prometheus/targets.yml")
	config := "global: {scrape_interval: 1s}\n" + strings.NewReplacer("127.0.0.1:8055", sidecar.Admin, "30s", "1s").Replace(example)
	prometheus := zktest.Addr(t)
	rig.NewProcess(t, zktest.NeedProgram(t, "prometheus"), "--config.file", rig.TempFile(t, "prometheus.yml", config),
		"--storage.tsdb.path", t.TempDir(), "--web.listen-address", prometheus).Start()
	await := func(firstState string) {
		t.Helper()
		want := []string{
			fmt.Sprintf(`%s map[instance:%s job:orders rack:"7" tags:,blue,eu, zone:dc-a]`, firstState, first.Addr),
			fmt.Sprintf(`sick map[build:42 instance:%s job:orders]`, second.Addr),
		}
		zktest.Eventually(t, fmt.Sprint("the targets are ", want), func() bool { return slices.Equal(activeTargets(prometheus), want) })
	}
	await("healthy")
	sidecar.Command("drain")
	await("disabled") // with the same labels, so its series go on

	url := "http://" + sidecar.Admin + "/v1/prometheus"
	if _, all := rig.Fetch(t, http.MethodGet, url); strings.Contains(all, "hush") || !strings.Contains(all, `"__meta_zksidecar_meta_odd_name_1":"x"`) {
		t.Errorf("all services: %s", all)
	}
	if status, body := rig.Fetch(t, http.MethodGet, url+"?service=ordres"); status != http.StatusNotFound || !strings.Contains(body, "the nearest is orders") {
		t.Errorf("a misspelt service: %d %s", status, body)
	}
}
