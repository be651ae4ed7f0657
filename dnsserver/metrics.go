package dnsserver

import (
	"slices"
	"sync/atomic"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
)

// source says who made a response.
type source int

const (
	sidecarSource source = iota
	upstreamSource
)

// The values of the labels. Any other type or code is counted as "other", so no
// caller can add a series.
var (
	sourceLabels  = [...]string{sidecarSource: "sidecar", upstreamSource: "upstream"}
	countedTypes  = [...]uint16{dns.TypeA, dns.TypeAAAA, dns.TypeSRV}
	countedRcodes = [...]int{dns.RcodeSuccess, dns.RcodeNameError, dns.RcodeServerFailure, dns.RcodeRefused}
)

type counters struct {
	responses [len(sourceLabels)][len(countedTypes) + 1][len(countedRcodes) + 1]atomic.Uint64

	truncated, ignored, unsent atomic.Uint64
	connections                atomic.Int64
	connectionsRefused         atomic.Uint64
}

func (c *counters) count(from source, qtype uint16, rcode int) {
	// Index gives -1 for a value that is not listed, so "other" comes first.
	c.responses[from][1+slices.Index(countedTypes[:], qtype)][1+slices.Index(countedRcodes[:], rcode)].Add(1)
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("zksidecar_dns_"+name, help, labels, nil)
}

var (
	responsesDesc   = describe("responses_total", "DNS responses, by who made them.", "source", "type", "rcode")
	truncatedDesc   = describe("truncated_total", "Lists of instances that were cut short, with TC set.")
	droppedDesc     = describe("dropped_total", "Packets that got no reply.", "reason")
	overloadedDesc  = describe("overloaded_total", "Queries and connections that were refused at a limit.", "limit")
	waitingDesc     = describe("waiting_queries", "Queries that are waiting for a first listing or an upstream.", "for")
	connectionsDesc = describe("tcp_connections", "Open DNS connections.")
	forwardsDesc    = describe("forwards_total", "Questions put to each upstream name server.", "upstream", "outcome")
)

// Describe implements prometheus.Collector.
func (s *Server) Describe(descs chan<- *prometheus.Desc) { prometheus.DescribeByCollect(s, descs) }

// Collect implements prometheus.Collector.
func (s *Server) Collect(metrics chan<- prometheus.Metric) {
	counter := func(desc *prometheus.Desc, value uint64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
	}
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	c := &s.counters
	for from, source := range sourceLabels {
		for t, qtype := range labelsOf(countedTypes[:], dns.TypeToString) {
			for r, rcode := range labelsOf(countedRcodes[:], dns.RcodeToString) {
				counter(responsesDesc, c.responses[from][t][r].Load(), source, qtype, rcode)
			}
		}
	}
	counter(truncatedDesc, c.truncated.Load())
	counter(droppedDesc, c.ignored.Load(), "not_a_query")
	counter(droppedDesc, c.unsent.Load(), "send_failed")
	counter(overloadedDesc, s.forRegistry.rejected.Load(), "first_lookups")
	counter(overloadedDesc, s.forUpstream.rejected.Load(), "forwards")
	counter(overloadedDesc, c.connectionsRefused.Load(), "tcp_connections")
	gauge(waitingDesc, s.forRegistry.count.Load(), "registry")
	gauge(waitingDesc, s.forUpstream.count.Load(), "upstream")
	gauge(connectionsDesc, c.connections.Load())
	for _, u := range s.forwarder.upstreams.current() {
		counter(forwardsDesc, u.answered.Load(), u.addr.String(), "answered")
		counter(forwardsDesc, u.failed.Load(), u.addr.String(), "failed")
		counter(forwardsDesc, u.silent.Load(), u.addr.String(), "silent")
	}
}

func labelsOf[T comparable](values []T, names map[T]string) []string {
	labels := []string{"other"}
	for _, value := range values {
		labels = append(labels, names[value])
	}
	return labels
}
