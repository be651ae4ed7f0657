// Package admin is the sidecar's local API.
package admin

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/zksidecar/zksidecar/balancer/recent"
	"github.com/zksidecar/zksidecar/base/localuser"
	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/session"
)

// Sidecar is what the API reports on and controls. The service argument picks
// host services by name, and the empty string picks all.
type Sidecar interface {
	Status() api.Status
	// Ready says why the sidecar is not ready, or is nil.
	Ready() error
	// Drain returns the drain delay after ZooKeeper has confirmed the removal.
	Drain(ctx context.Context, service string, final bool) error
	Resume(service string) error
	Heartbeat(service string) error
	SetMaintenance(service string, on bool, reason string) error
	Reload(ctx context.Context) (api.Reloaded, error)
	// Upgrade with force goes on even if the new process does not find the instances that are in use.
	Upgrade(ctx context.Context, force bool) (api.Upgraded, error)
}

// Recent is what has lately passed through the balancer.
type Recent interface {
	// Figures has an entry for each service that has been used, and one with an empty name for the requests that found none.
	Figures() map[string]*recent.Figures
	// Open counts the open requests of a service, under the zero address, and those of its instances.
	Open(service string) map[netip.AddrPort]int64
	Feed() *recent.Feed
}

// Options configures a Server.
type Options struct {
	Listen netip.AddrPort
	// Allowed gives the users who may do as much as root and the sidecar's own user.
	Allowed func() localuser.List
	// HasCredentials says that ZooKeeper may let the sidecar do more than other local programs.
	HasCredentials bool
	// RecipeLog gets the changes to locks, counters, IDs and configuration. They are too many,
	// and too private, for the events that the status shows.
	RecipeLog *slog.Logger
	// Domains may follow a service's name, as they do in DNS.
	Domains    func() []string
	Sidecar    Sidecar
	Recent     Recent
	Catalog    *catalog.Catalog
	Collectors []prometheus.Collector
	ZooKeeper  *session.Client
	// Ensembles gives those that the fleet is read from, the home first.
	Ensembles func() []Ensemble
	Leases    *coordination.Leases
	// Successor gives the API of the process that has taken over, or zero, and Predecessors
	// the sockets of those that this one took over from. Either may be nil.
	Successor    func() netip.AddrPort
	Predecessors func() []string
}

// Server serves the local API.
type Server struct {
	opts         Options
	log          *slog.Logger
	listener     *net.TCPListener
	writeLocks   writeLocks
	repeats      repeats
	readingFleet sync.Mutex
	// retired ends with Retire.
	retired context.Context
	retire  context.CancelFunc
}

// New returns a Server that has opened nothing.
func New(opts Options, log *slog.Logger) *Server {
	retired, retire := context.WithCancel(context.Background())
	return &Server{opts: opts, log: log, retired: retired, retire: retire}
}

// route is one entry of the API.
type route struct {
	pattern string
	access  access
	handle  handler
}

const sidecarPagePattern, fleetPagePattern = "GET /{$}", "GET /fleet"

func (rt route) isPage() bool {
	return rt.pattern == sidecarPagePattern || rt.pattern == fleetPagePattern
}

func (s *Server) routes() []route {
	return append([]route{
		{sidecarPagePattern, anyone, s.sidecarPage},
		{fleetPagePattern, credentials, s.fleetPage},
		{"GET /openapi.yaml", anyone, s.openAPI},
		{"GET /healthz", anyone, s.healthz},
		{"GET /readyz", anyone, s.readyz},
		{"GET /metrics", anyone, s.metrics()},
		{"GET /v1/status", anyone, s.status},
		{"GET /v1/top", anyone, withParams(s.top, "service", "totals")},
		{"GET /v1/tail", control, withParams(s.tail, "service", "failed", "slow")},
		{"GET /v1/services", anyone, s.services},
		{"GET /v1/services/{name}", anyone, s.service},
		{"GET /v1/services/{name}/pick", anyone, s.pick},
		// This reads with the sidecar's credentials, as a lookup does, and gives only instances.
		{"GET /v1/prometheus", anyone, withParams(s.prometheusTargets, "service...")},
		{"POST /v1/drain", control, withParams(unlessAllByMistake(s.drain), "service", "final")},
		{"POST /v1/resume", control, withParams(unlessAllByMistake(s.resume), "service")},
		{"POST /v1/heartbeat", local, s.heartbeat}, // takes any parameter: a refusal would deregister the service
		{"PUT /v1/maintenance", control, withParams(unlessAllByMistake(s.maintenance), "service", "reason")},
		{"DELETE /v1/maintenance", control, withParams(unlessAllByMistake(s.maintenance), "service", "reason")},
		{"POST /v1/reload", control, s.reload},
		{"POST /v1/upgrade", control, withParams(s.upgrade, "force")},
	}, s.coordinationRoutes()...)
}

// Handler serves the routes behind their guards.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	for _, r := range s.routes() {
		r.handle = s.orSuccessor(s.logged(r))
		mux.Handle(r.pattern, s.guard(r))
	}
	return mux
}

func (*Server) healthz(w http.ResponseWriter, _ *http.Request) error {
	_, _ = io.WriteString(w, "ok\n") // fails only if the caller has left
	return nil
}

func (s *Server) readyz(w http.ResponseWriter, r *http.Request) error {
	if err := s.opts.Sidecar.Ready(); err != nil {
		return err
	}
	return s.healthz(w, r)
}

func (s *Server) metrics() handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(statusCollector{s.opts.Sidecar})
	registry.MustRegister(s.opts.Collectors...)
	serve := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return func(w http.ResponseWriter, r *http.Request) error {
		serve.ServeHTTP(w, r)
		return nil
	}
}
