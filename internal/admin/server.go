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
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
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
	Upgrade(ctx context.Context) (api.Upgraded, error)
}

// Options configures a Server.
type Options struct {
	Listen netip.AddrPort
	// Domains may follow a service's name, as they do in DNS.
	Domains    func() []string
	Sidecar    Sidecar
	Catalog    *catalog.Catalog
	Collectors []prometheus.Collector
	ZooKeeper  *session.Client
	Layout     registry.Layout
	Leases     *coordination.Leases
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
	readingFleet sync.Mutex
	retired      atomic.Bool
}

// New returns a Server that has opened nothing.
func New(opts Options, log *slog.Logger) *Server { return &Server{opts: opts, log: log} }

// route is one entry of the API.
type route struct {
	pattern string
	// local routes change something or read ZooKeeper, and answer only programs on this host.
	local  bool
	handle handler
}

func (s *Server) routes() []route {
	return append([]route{
		{"GET /{$}", false, s.sidecarPage},
		{"GET /fleet", true, s.fleetPage},
		{"GET /openapi.yaml", false, s.openAPI},
		{"GET /healthz", false, s.healthz},
		{"GET /readyz", false, s.readyz},
		{"GET /metrics", false, s.metrics()},
		{"GET /v1/status", false, s.status},
		{"GET /v1/services", false, s.services},
		{"GET /v1/services/{name}", false, s.service},
		{"GET /v1/services/{name}/pick", false, s.pick},
		{"GET /v1/prometheus", false, withParams(s.prometheusTargets, "service...")},
		{"POST /v1/drain", true, withParams(unlessAllByMistake(s.drain), "service", "final")},
		{"POST /v1/resume", true, withParams(unlessAllByMistake(s.resume), "service")},
		{"POST /v1/heartbeat", true, s.heartbeat}, // takes any parameter: a refusal would deregister the service
		{"PUT /v1/maintenance", true, withParams(unlessAllByMistake(s.maintenance), "service", "reason")},
		{"DELETE /v1/maintenance", true, withParams(unlessAllByMistake(s.maintenance), "service", "reason")},
		{"POST /v1/reload", true, s.reload},
		{"POST /v1/upgrade", true, s.upgrade},
	}, s.coordinationRoutes()...)
}

// Handler serves the routes behind their guards.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	for _, r := range s.routes() {
		r.handle = s.orSuccessor(r.handle)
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
