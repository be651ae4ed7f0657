package admin

import (
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/healthcheck"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/session"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("zksidecar_"+name, help, labels, nil)
}

// A label's value comes from the settings or from a name in the registry, so no
// caller can add a series.
var (
	buildDesc = describe("build_info", "Always 1.", "version")

	phaseDesc         = describe("service_phase", "1 for the phase that a host service is in.", "service", "address", "phase")
	nodesDesc         = describe("registered_nodes", "Nodes that a host service had when ZooKeeper was last asked.", "service", "address")
	registrationDesc  = describe("registration_problem", "1 while ZooKeeper refuses the node, another sidecar claims the address, or a rule cannot be read.", "service", "address")
	deregisteredDesc  = describe("last_deregistration_timestamp_seconds", "When a host service last left the registry, or 0.", "service", "address")
	checkPassingDesc  = describe("check_passing", "1 if the check is passing, after rise and fall.", "service", "address", "check")
	checkFailuresDesc = describe("check_failures_total", "Probes that failed.", "service", "address", "check")

	connectedDesc        = describe("zookeeper_connected", "1 while there is a connection with a live session.")
	sessionsDesc         = describe("zookeeper_sessions_total", "Sessions begun. Each after the first follows a lost one.")
	connectionsDesc      = describe("zookeeper_connections_total", "Connections that led to a session.")
	timeoutDesc          = describe("zookeeper_session_timeout_seconds", "The timeout that the server granted.")
	ensembleDesc         = describe("ensemble_connected", "With several ensembles: 1 while that one has a connection with a live session.", "ensemble")
	ensembleSessionsDesc = describe("ensemble_sessions_total", "With several ensembles: sessions begun with that one.", "ensemble")
	unreadableDesc       = describe("registry_problems", "Lists of services or instances that cannot be read.")
	collisionsDesc       = describe("name_collisions", "DNS names that several services share.")

	instancesDesc  = describe("instances", "Instances that a followed service's plain name stands for.", "service")
	statesDesc     = describe("instance_states", "Instances of a followed service in each state, by cause.", "service", "state", "cause")
	heldDesc       = describe("held_instances", "Instances that are missing from ZooKeeper and being given time to return.", "service")
	lastResortDesc = describe("last_resort_instances", "Instances that have left the registry and get HTTP requests because none is listed.", "service")
	staleDesc      = describe("stale_seconds", "Time since a followed service stopped being updated from ZooKeeper; 0 while it is live.", "service")
	skippedDesc    = describe("skipped_nodes", "Nodes that are not among a followed service's instances.", "service", "reason")
)

// statusCollector exports a Status, so that metrics and the page cannot disagree.
type statusCollector struct{ sidecar Sidecar }

// Describe leaves the collector unchecked: its series come and go with services.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (c statusCollector) Collect(metrics chan<- prometheus.Metric) {
	status, out := c.sidecar.Status(), scrape{metrics, map[series]bool{}}
	out.gauge(buildDesc, 1, status.Version)
	for _, service := range status.Services {
		out.hostService(service)
	}

	zk := status.Session
	out.gauge(connectedDesc, oneIf(zk.State == session.Connected))
	out.counter(sessionsDesc, float64(zk.Sessions))
	out.counter(connectionsDesc, float64(zk.Connections))
	out.gauge(timeoutDesc, zk.Timeout().Seconds())
	out.gauge(collisionsDesc, float64(len(status.Collisions)))

	problems := oneIf(status.RegistryProblem != "")
	for _, e := range status.Ensembles {
		out.gauge(ensembleDesc, oneIf(e.Session.State == session.Connected), e.Name)
		out.counter(ensembleSessionsDesc, float64(e.Session.Sessions), e.Name)
	}
	for _, e := range status.FurtherEnsembles() {
		problems += oneIf(e.RegistryProblem != "")
	}
	for _, service := range status.Followed {
		out.followed(service)
		problems += oneIf(service.Problem != "")
	}
	out.gauge(unreadableDesc, problems)
}

type scrape struct {
	metrics chan<- prometheus.Metric
	sent    map[series]bool
}

type series struct {
	desc   *prometheus.Desc
	labels string
}

func (s scrape) hostService(h api.HostService) {
	address := ":" + strconv.Itoa(int(h.Port))
	if h.Address.IsValid() {
		address = h.Address.String()
	}
	for _, phase := range api.Phases {
		s.gauge(phaseDesc, oneIf(h.Phase == phase), h.Name, address, string(phase))
	}
	s.gauge(nodesDesc, float64(len(h.Nodes)), h.Name, address)
	s.gauge(registrationDesc, oneIf(h.Problem != ""), h.Name, address)
	s.gauge(deregisteredDesc, float64(max(0, h.Deregistered.UnixMilli()))/1000, h.Name, address)
	for _, check := range h.Checks {
		s.gauge(checkPassingDesc, oneIf(check.Health == healthcheck.Passing), h.Name, address, check.Check)
		s.counter(checkFailuresDesc, float64(check.Failures), h.Name, address, check.Check)
	}
}

func (s scrape) followed(f api.Followed) {
	var held, stale float64
	for _, in := range f.Instances {
		held += oneIf(in.Held)
	}
	if f.Stale {
		stale = time.Since(f.StaleSince).Seconds()
	}
	s.gauge(instancesDesc, float64(len(f.Instances)), f.Name)
	counts := map[members.Status]float64{}
	for _, status := range f.AllStates() {
		counts[status]++
	}
	for status, count := range counts {
		s.gauge(statesDesc, count, f.Name, string(status.State), string(status.Cause))
	}
	s.gauge(heldDesc, held, f.Name)
	s.gauge(lastResortDesc, float64(len(f.LastResort)), f.Name)
	s.gauge(staleDesc, stale, f.Name)
	for _, skipped := range f.Skipped() {
		s.gauge(skippedDesc, float64(skipped.Nodes), f.Name, skipped.Reason)
	}
}

func (s scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s.send(desc, prometheus.GaugeValue, value, labels)
}

func (s scrape) counter(desc *prometheus.Desc, value float64, labels ...string) {
	s.send(desc, prometheus.CounterValue, value, labels)
}

// send repairs a label that is not UTF-8 and drops a repeated series, as of two
// services that have no address yet. Either would fail the whole scrape.
func (s scrape) send(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels []string) {
	for i, label := range labels {
		labels[i] = strings.ToValidUTF8(label, "\uFFFD")
	}
	if id := (series{desc, strings.Join(labels, "\xff")}); !s.sent[id] {
		s.sent[id] = true
		s.metrics <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
