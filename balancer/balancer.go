// Package balancer spreads HTTP requests and TCP connections over the instances
// of a service.
//
// Whichever way it comes in, a request is routed to a name (route.go) and becomes
// a call (call.go), which draws instances, retries, ejects and counts. Only the
// moving of bytes differs: internal/fastpath for plain HTTP/1.1, net/http for the
// rest of HTTP (handler.go), and a tunnel for CONNECT and raw TCP (tunnel.go).
package balancer

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/discovery"
)

// The limits on clients. None applies once a request's headers have arrived.
const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	// clientIdleTimeout is longer than that of common clients' pools, so that they
	// close first and never write a request on a connection that we are closing.
	clientIdleTimeout = 5 * time.Minute
)

// drainGrace is how long idle connections stay open in a shutdown. A busy client
// uses its connection once more in that time and is told to close it, where closing
// at once would cross with a request on its way.
const drainGrace = 500 * time.Millisecond

// Upstream is a local port that leads to one service.
type Upstream struct {
	Service string // a name, with or without selectors
	Listen  netip.AddrPort
	TCP     bool // pass bytes on, not HTTP requests
}

// Options are the settings of a Balancer.
type Options struct {
	// Listen is the port for all services. The zero value opens none.
	Listen    netip.AddrPort
	Upstreams []Upstream
	// Domains are in lower case, without a trailing dot.
	Domains []string
	// ConnectTimeout bounds each try to connect. Zero means one second.
	ConnectTimeout time.Duration
	// ResponseTimeout bounds each wait for a response's headers. Zero means no limit.
	ResponseTimeout time.Duration
	// RootCAs verifies HTTPS instances. Nil means the system's.
	RootCAs *x509.CertPool
	// AccessLog, unless nil, gets a line for each request and tunnel.
	AccessLog *slog.Logger
}

// Balancer serves the proxy port and the upstream ports.
type Balancer struct {
	opts    Options
	catalog *discovery.Catalog
	log     *slog.Logger
	// via names this process in Via headers, and so lets it see a loop.
	via string

	fleet *fleet
	ports []*port

	server   *http.Server
	proxy    *httputil.ReverseProxy
	handover *handover

	connections tally // of clients
	handlers    tally // of net/http, which may outlive their connections
	handovers   atomic.Uint64

	// The two stages of Shutdown: each response ends its connection, and then
	// the idle connections are closed.
	draining     atomic.Bool
	closing      context.Context
	startClosing context.CancelFunc
}

// New returns a balancer that has opened and started nothing.
func New(opts Options, catalog *discovery.Catalog, log *slog.Logger) *Balancer {
	opts.ConnectTimeout = cmp.Or(opts.ConnectTimeout, time.Second)
	b := &Balancer{
		opts:     opts,
		catalog:  catalog,
		log:      log,
		via:      fmt.Sprintf("zksidecar-%08x", rand.Uint32()),
		fleet:    newFleet(),
		handover: newHandover(),
	}
	b.closing, b.startClosing = context.WithCancel(context.Background())
	b.server, b.proxy = b.newServer(), b.newReverseProxy()
	return b
}

// Listen binds every port, or none.
func (b *Balancer) Listen() error {
	wanted := b.opts.Upstreams
	if b.opts.Listen.IsValid() {
		wanted = append([]Upstream{{Listen: b.opts.Listen}}, wanted...)
	}
	for _, upstream := range wanted {
		p, err := b.openPort(upstream)
		if err != nil {
			b.closePorts()
			b.ports = nil
			return fmt.Errorf("open the port for %s: %w", cmp.Or(upstream.Service, "the proxy"), err)
		}
		b.ports = append(b.ports, p)
	}
	return nil
}

// Addr is the address of the proxy port after Listen, or zero if there is none.
func (b *Balancer) Addr() netip.AddrPort {
	for _, p := range b.ports {
		if p.service == "" {
			return p.addr()
		}
	}
	return netip.AddrPort{}
}

// Run serves until ctx ends. It then cuts whatever is open, and waits for that.
func (b *Balancer) Run(ctx context.Context) error {
	b.server.BaseContext = func(net.Listener) context.Context { return ctx }
	var running sync.WaitGroup
	for _, p := range b.ports {
		running.Go(func() { p.serve(ctx) })
	}
	running.Go(func() { _ = b.server.Serve(b.handover) }) // ends only by being closed
	b.fleet.tend(ctx, b.catalog)

	b.closePorts()
	b.handover.Close()
	b.server.Close()
	running.Wait()
	b.connections.wait(context.Background())
	b.handlers.wait(context.Background())
	b.fleet.retire()
	return nil
}

// Shutdown stops accepting, closes idle connections, and waits for open requests
// and tunnels until ctx ends. Run must be stopped afterwards.
func (b *Balancer) Shutdown(ctx context.Context) {
	b.closePorts()
	b.draining.Store(true)
	grace, cancel := context.WithTimeout(ctx, drainGrace)
	defer cancel()
	b.connections.wait(grace)

	b.startClosing()
	_ = b.server.Shutdown(ctx) // fails only when ctx ends
	b.connections.wait(ctx)
}

func (b *Balancer) closePorts() {
	for _, p := range b.ports {
		p.listener.Close()
	}
}
