package balancer

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
)

// cutResponse stands beside the reasons of our own responses in metrics and logs.
const cutResponse = "cut-response"

// statusClasses label a status by its first digit.
var statusClasses = [...]string{"aborted", "1xx", "2xx", "3xx", "4xx", "5xx"}

var durationBounds = [...]time.Duration{
	time.Millisecond, 5 * time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond,
	250 * time.Millisecond, time.Second, 2500 * time.Millisecond, 10 * time.Second, time.Minute,
}

// counters are the totals of one service.
type counters struct {
	statuses  [len(statusClasses)]atomic.Uint64
	errors    [proxyerr.Reasons]atomic.Uint64
	durations [len(durationBounds) + 1]atomic.Uint64
	micros    atomic.Uint64

	cut, tunnels, retries, overBudget, lastResort, hedged, ejections atomic.Uint64
}

func (c *counters) responded(status int, took time.Duration) {
	c.statuses[min(status/100, len(statusClasses)-1)].Add(1)
	bucket, _ := slices.BinarySearch(durationBounds[:], took)
	c.durations[bucket].Add(1)
	c.micros.Add(uint64(took.Microseconds()))
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("zksidecar_proxy_"+name, help, labels, nil)
}

var (
	requestsDesc     = describe("requests_total", "HTTP requests, by the class of their status.", "service", "code")
	errorsDesc       = describe("errors_total", "Requests and tunnels that the balancer refused or could not complete.", "service", "reason")
	durationDesc     = describe("request_duration_seconds", "Time from a request's headers to the end of its response.", "service")
	tunnelsDesc      = describe("tunnels_total", "CONNECT and raw TCP tunnels that have ended.", "service")
	retriesDesc      = describe("retries_total", "Tries after the first.", "service")
	overBudgetDesc   = describe("retries_denied_total", "Retries that the budget did not allow.", "service")
	lastResortDesc   = describe("last_resort_requests_total", "Requests for a name without listed instances that went to those that have left the registry.", "service")
	ejectionsDesc    = describe("ejections_total", "Ejections of an instance.", "service")
	ejectedDesc      = describe("ejected_instances", "Instances that are ejected now.", "service")
	hedgedDesc       = describe("hedged_total", "Requests that were also sent to another instance, because theirs failed its checks.", "service")
	openDesc         = describe("open_requests", "Requests and tunnels that are open now.", "service")
	outlierDesc      = describe("outlier", "1 for an instance that is passed over because it is failing, slow or hung.", "service", "address", "cause")
	serverErrorsDesc = describe("instance_5xx_total", "An instance's own 5xx responses, if it has had any.", "service", "address")
	connectionsDesc  = describe("connections", "Open connections of clients.")
)

// Describe implements prometheus.Collector.
func (b *Balancer) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		requestsDesc, errorsDesc, durationDesc, tunnelsDesc, retriesDesc,
		overBudgetDesc, lastResortDesc, ejectionsDesc, ejectedDesc, connectionsDesc,
		hedgedDesc, openDesc, outlierDesc, serverErrorsDesc,
	} {
		descs <- desc
	}
}

// Collect implements prometheus.Collector. The service label is a name from the
// registry, or empty for requests that led to none.
func (b *Balancer) Collect(metrics chan<- prometheus.Metric) {
	metrics <- prometheus.MustNewConstMetric(connectionsDesc, prometheus.GaugeValue, float64(b.server.Connections()))
	for _, c := range append(b.clusters.all(), &b.clusters.nameless) {
		c.collect(metrics)
	}
}

func (c *cluster) collect(metrics chan<- prometheus.Metric) {
	name := strings.ToValidUTF8(c.name, "\uFFFD")
	count := func(desc *prometheus.Desc, n *atomic.Uint64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n.Load()), append([]string{name}, labels...)...)
	}
	for i, class := range statusClasses {
		count(requestsDesc, &c.statuses[i], class)
	}
	for why := range proxyerr.Reasons {
		count(errorsDesc, &c.errors[why], why.String())
	}
	if name == "" {
		return
	}
	count(errorsDesc, &c.cut, cutResponse)
	count(tunnelsDesc, &c.tunnels)
	count(retriesDesc, &c.retries)
	count(overBudgetDesc, &c.overBudget)
	count(lastResortDesc, &c.lastResort)
	count(ejectionsDesc, &c.ejections)

	count(hedgedDesc, &c.hedged)
	metrics <- prometheus.MustNewConstMetric(openDesc, prometheus.GaugeValue, float64(c.usage.Requests()), name)
	c.collectInstances(metrics, name)

	var total uint64
	buckets := map[float64]uint64{}
	for i, bound := range durationBounds {
		total += c.durations[i].Load()
		buckets[bound.Seconds()] = total
	}
	total += c.durations[len(durationBounds)].Load()
	metrics <- prometheus.MustNewConstHistogram(durationDesc, total, float64(c.micros.Load())/1e6, buckets, name)
}

func (c *cluster) collectInstances(metrics chan<- prometheus.Metric, name string) {
	var ejected float64
	for _, t := range slices.CompactFunc(c.traffic(), func(a, b Traffic) bool { return a.Addr == b.Addr }) {
		if !t.EjectedUntil.IsZero() {
			ejected++
		}
		if t.Outlier != "" {
			metrics <- prometheus.MustNewConstMetric(outlierDesc, prometheus.GaugeValue, 1, name, t.Addr.String(), t.Outlier)
		}
		if t.ServerErrors > 0 {
			metrics <- prometheus.MustNewConstMetric(serverErrorsDesc, prometheus.CounterValue, float64(t.ServerErrors), name, t.Addr.String())
		}
	}
	metrics <- prometheus.MustNewConstMetric(ejectedDesc, prometheus.GaugeValue, ejected, name)
}
