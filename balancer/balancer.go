// Package balancer spreads HTTP requests and TCP connections over the instances
// of a service.
//
// A request's way through it:
//
//	listener.go  accepts the connection for a port (port.go)
//	serve_*.go   reads requests from it with internal/http1 or internal/http2
//	exchange.go  routes one (route.go) and rewrites its header (rewrite.go)
//	call.go      tries the instances that internal/pick draws, until one answers
//	exchange.go  sends it over a connection from internal/upstream, and relays the response
//
// CONNECT and raw TCP take the same tries, and then become a tunnel (tunnel.go). A POST to
// a Dubbo provider takes them too, with internal/dubbo as its codec (dubbo.go).
package balancer

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/upstream"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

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
	// A service's policy may replace it.
	ResponseTimeout time.Duration
	// RootCAs verifies HTTPS instances. Nil means the system's.
	RootCAs *x509.CertPool
	// AccessLog, unless nil, gets a line for each request and tunnel.
	AccessLog *slog.Logger
}

// Balancer serves the proxy port and the upstream ports.
type Balancer struct {
	// opts is replaced whole. A request reads it once.
	opts    atomic.Pointer[Options]
	catalog *catalog.Catalog
	log     *slog.Logger
	// name identifies this process in Via headers, and so lets it see a loop. via is our
	// entry in that header for each version of HTTP.
	name string
	via  [3]string

	clusters *clusters
	workers  workers
	// connections counts the clients of all ports.
	connections atomic.Int64
	// running ends when Run is to cut what is open.
	running context.Context
	cut     context.CancelFunc
	// tasks counts the goroutines that accept, and those that wait for a retired port.
	tasks sync.WaitGroup

	mu        sync.Mutex // guards the rest
	listeners []*listener
	retired   map[*port]struct{} // get no new connections, and may still have some
	started   bool               // Run has been called
}

// New returns a balancer that has opened and started nothing. Configure must come before Run.
func New(services *catalog.Catalog, log *slog.Logger) *Balancer {
	b := &Balancer{catalog: services, log: log, name: fmt.Sprintf("zksidecar-%08x", rand.Uint32()), clusters: newClusters(log), retired: map[*port]struct{}{}}
	b.via = [...]string{message.HTTP10: "1.0 " + b.name, message.HTTP11: "1.1 " + b.name, message.HTTP2: "2.0 " + b.name}
	b.running, b.cut = context.WithCancel(context.Background())
	b.workers.tasks, b.workers.stop = make(chan func()), b.running.Done()
	return b
}

// Configure sets the options for new requests and connections, at the start or while Run
// serves. It calls open for each address that is new. A port that is no longer wanted
// finishes what it has open. After an error nothing has changed.
func (b *Balancer) Configure(opts Options, open Opener) error {
	opts.ConnectTimeout = cmp.Or(opts.ConnectTimeout, time.Second)
	b.mu.Lock()
	defer b.mu.Unlock()
	wanted := opts.Ports()
	listeners, err := b.listenersFor(wanted, open)
	if err != nil {
		return err
	}
	b.clusters.dialer.Configure(upstream.Settings{
		ConnectTimeout: opts.ConnectTimeout,
		RootCAs:        opts.RootCAs,
		Domains:        opts.Domains,
	})
	b.opts.Store(&opts)
	for i, l := range listeners {
		b.assign(l, wanted[i], opts.Domains)
	}
	b.setListeners(listeners, retireGrace)
	return nil
}

// Ports lists the proxy port, which has no Service, and the upstreams.
func (o *Options) Ports() []Upstream {
	if !o.Listen.IsValid() {
		return o.Upstreams
	}
	return append([]Upstream{{Listen: o.Listen}}, o.Upstreams...)
}

// Addr is the address of the proxy port, or zero if there is none.
func (b *Balancer) Addr() netip.AddrPort {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, l := range b.listeners {
		if l.wanted.Service == "" {
			return l.addr
		}
	}
	return netip.AddrPort{}
}

// Run serves until ctx ends. It then cuts whatever is open, and waits for that.
func (b *Balancer) Run(ctx context.Context) {
	b.mu.Lock()
	b.started = true
	b.setListeners(b.listeners, 0)
	b.mu.Unlock()
	b.clusters.run(ctx, b.catalog)

	b.cut()
	b.closeListeners(0)
	b.tasks.Wait()
	b.clusters.close()
}
