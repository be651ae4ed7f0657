// Package sidecar wires the parts together, and owns the order in which they
// start and stop.
package sidecar

import (
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/base/listen"
	"github.com/zksidecar/zksidecar/base/logging"
	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/admin"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/handover"
	"github.com/zksidecar/zksidecar/internal/state"
	"github.com/zksidecar/zksidecar/session"
)

// Options is what a Sidecar is started with.
type Options struct {
	Config *config.Config
	// Sources is where Config came from, and where a reload looks again.
	Sources config.Sources
	// Command is the service to supervise, or empty.
	Command []string
	Version string
	// Predecessor is the connection to the process that this one is to replace, or nil.
	Predecessor *handover.Conn
}

// Sidecar is one running zksidecar.
type Sidecar struct {
	opts     Options
	cfg      *config.Config // as at the start; for what a reload can change, see settings
	log      *slog.Logger
	output   *logging.Log
	eventLog *admin.EventLog
	started  time.Time

	sockets  listen.Set
	resolver *net.Resolver
	client   *session.Client
	leases   *coordination.Leases
	catalog  *catalog.Catalog
	tracker  *discovery.Tracker
	peers    *state.Peers // nil without a state directory
	balancer *balancer.Balancer
	servers  atomic.Pointer[servers]
	// nameServers is where resolver sends its queries.
	nameServers atomic.Pointer[net.Resolver]

	// upstreamCAs is --upstream-ca as of the latest reload, or nil.
	upstreamCAs atomic.Pointer[x509.CertPool]

	// lifetime ends when the parts are to stop. running counts them.
	lifetime context.Context
	running  sync.WaitGroup
	// serving counts the servers among them, and failed gets the first error of one.
	serving atomic.Int32
	failed  chan error

	// path is where an upgrade looks for the binary.
	path string
	// offer is what the predecessor has sent, until it is used.
	offer handover.Offer
	// successor is set, and handedOver closed, when another process has taken over.
	successor  atomic.Pointer[successor]
	handedOver chan struct{}
	// predecessorWaits says that the process before this one keeps its session until we tell it.
	predecessorWaits atomic.Bool
	// predecessorTold is when that wait ended. It may be read once predecessorWaits is false again.
	predecessorTold time.Time

	// The locks are taken in this order.
	reloading sync.Mutex // one reload or upgrade at a time
	// configuring is held while ports change, so that a stop can wait for that.
	configuring sync.Mutex
	// committing is held while it is open which process the next request is for.
	committing sync.RWMutex
	// controlling guards the next three. While it is held no service
	// is added, so none can miss a command that is meant for all.
	controlling sync.Mutex
	maintenance *state.HostMaintenance // nil unless `maint on` was given for all services
	hostFlag    state.HostFlag         // where maintenance is saved
	drainedAll  bool                   // the latest drain or resume was a drain of all services

	mu            sync.Mutex // guards the rest
	hostServices  []*hostService
	deregistering map[*hostService]bool // dropped by a reload, and perhaps still listed
	stopping      bool
	predecessors  []handover.Predecessor
}

// New builds a Sidecar that has opened and started nothing.
func New(opts Options, output *logging.Log) (*Sidecar, error) {
	cfg := opts.Config
	eventLog := &admin.EventLog{}
	log := eventLog.Tee(output.Events)
	s := &Sidecar{opts: opts, cfg: cfg, log: log, eventLog: eventLog, started: time.Now(), catalog: catalog.New(), deregistering: map[*hostService]bool{}}
	s.output, s.failed, s.hostFlag = output, make(chan error, 1), hostFlagOf(cfg)
	s.path, s.handedOver = handover.OwnPath(), make(chan struct{})
	s.upstreamCAs.Store(cfg.Balancer.RootCAs)
	s.loadMaintenance()
	if err := s.complete(cfg); err != nil {
		return nil, err
	}
	s.chooseNameServers(cfg.DNS)
	s.resolver = s.newResolver()
	cfg.Session.Resolver = s.resolver
	s.client = session.New(cfg.Session, log)
	s.leases = coordination.NewLeases(s.client, log)

	tracking := discovery.Options{Layout: cfg.Layout, Watch: cfg.Watch, Hold: cfg.Hold, Resolver: s.resolver}
	if cfg.StateDir != "" {
		registry := fmt.Sprintf("%s dubbo=%s curator=%s", cfg.Session.Ensemble, cfg.Layout.Dubbo, cfg.Layout.Curator)
		s.peers = state.NewPeers(cfg.StateDir, registry, log)
		tracking.Store = s.peers
	}
	s.catalog.SetZone(cfg.Zone)
	s.tracker = discovery.NewTracker(tracking, s.client, s.catalog, log)

	s.balancer = balancer.New(s.catalog, log)
	return s, nil
}
