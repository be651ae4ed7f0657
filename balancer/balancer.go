// Package balancer spreads HTTP requests and TCP connections over the instances
// of a service.
//
// A request's way through it:
//
//	internal/server  accepts the connection, reads the request and gives it to a port (port.go)
//	exchange.go      routes it (route.go) and rewrites its header (rewrite.go)
//	call.go          tries the instances that internal/pick draws, until one answers
//	exchange.go      sends it over a connection from internal/upstream, and relays the response
//	outcome.go       records its end, for the metrics, the recent figures, tail, spans and the access log
//
// CONNECT and raw TCP take the same tries, and then become a tunnel (tunnel.go). A POST to
// a Dubbo provider takes them too, after internal/dubbo has translated it (translate.go).
package balancer

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/zksidecar/zksidecar/balancer/internal/dubbo"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/server"
	"github.com/zksidecar/zksidecar/balancer/internal/upstream"
	"github.com/zksidecar/zksidecar/balancer/recent"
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
	// Certificate, unless it is nil, gives the present client certificate for HTTPS instances.
	Certificate func() *tls.Certificate
	// Lane is that of the requests that name none, or empty. LaneHeader is DefaultLaneHeader if it is empty.
	Lane, LaneHeader string
	// IgnoreLanes removes from each request the lane that it names.
	IgnoreLanes bool
	// AccessLog, unless nil, gets a line for each request and tunnel.
	AccessLog *slog.Logger
	// Tracer, unless nil, makes a span for each request and each try.
	Tracer trace.Tracer
	// Propagator reads and writes the headers of a trace. A Tracer needs one.
	Propagator propagation.TextMapPropagator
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
	server   *server.Server
	closer   idleCloser
	feed     recent.Feed
	// running ends when Run is to cut what is open.
	running context.Context
	cut     context.CancelFunc
}

// New returns a balancer that has opened and started nothing. Configure must come before Run.
func New(services *catalog.Catalog, log *slog.Logger) *Balancer {
	name := fmt.Sprintf("zksidecar-%08x", rand.Uint32())
	translator := &dubbo.Translator{Catalog: services}
	b := &Balancer{
		catalog: services,
		log:     log,
		name:    name,
		via:     [...]string{message.HTTP10: "1.0 " + name, message.HTTP11: "1.1 " + name, message.HTTP2: "2.0 " + name},
	}
	limiter := b.newLimiter()
	b.clusters = newClusters(translator, limiter, log)
	translator.FreeMemory = limiter.FreeMemory
	b.running, b.cut = context.WithCancel(context.Background())
	b.server = server.New(b.running, server.Config{
		NewHandler: func(p *server.Port) server.Handler { return &port{Port: p, b: b} },
		Limiter:    limiter,
		CloseIdle:  b.closeIdle,
		Log:        log,
	})
	return b
}

// Opener returns a listening socket for a port. The balancer closes it.
type Opener func(Upstream) (*net.TCPListener, error)

// Configure sets the options for new requests and connections, at the start or while Run
// serves. It calls open for each address that is new. A port that is no longer wanted
// finishes what it has open. After an error nothing has changed.
func (b *Balancer) Configure(opts Options, open Opener) error {
	opts.ConnectTimeout = cmp.Or(opts.ConnectTimeout, time.Second)
	opts.LaneHeader = cmp.Or(opts.LaneHeader, DefaultLaneHeader)
	var wanted []server.Spec
	for _, u := range opts.Ports() {
		service, _ := catalog.CutDomain(u.Service, opts.Domains)
		wanted = append(wanted, server.Spec{
			Name:    u.Service,
			Listen:  u.Listen,
			Service: service,
			TCP:     u.TCP,
			Open:    func() (*net.TCPListener, error) { return open(u) },
		})
	}
	return b.server.Configure(wanted, func() {
		b.clusters.dialer.Configure(upstream.Settings{
			ConnectTimeout: opts.ConnectTimeout, RootCAs: opts.RootCAs, ClientCertificate: opts.ClientCertificate, Domains: opts.Domains,
		})
		b.opts.Store(&opts)
	})
}

// Ports lists the proxy port, which has no Service, and the upstreams.
func (o *Options) Ports() []Upstream {
	if !o.Listen.IsValid() {
		return o.Upstreams
	}
	return append([]Upstream{{Listen: o.Listen}}, o.Upstreams...)
}

// ClientCertificate is for tls.Config. One certificate serves all services, so an instance that
// names other authorities gets none: it may accept that, and would refuse ours.
func (o *Options) ClientCertificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if o.Certificate != nil {
		if cert := o.Certificate(); request.SupportsCertificate(cert) == nil {
			return cert, nil
		}
	}
	return &tls.Certificate{}, nil
}

// Addr is the address of the proxy port, or zero if there is none.
func (b *Balancer) Addr() netip.AddrPort { return b.server.ProxyAddr() }

// Run serves until ctx ends. It then cuts whatever is open, and waits for that.
func (b *Balancer) Run(ctx context.Context) {
	b.server.Start()
	b.clusters.run(ctx, b.catalog)

	b.cut()
	b.server.Close()
	b.clusters.close()
}

// Shutdown lets open requests and tunnels end, for at most timeout, and then closes the ports.
// The end of ctx skips every wait. Run must be stopped afterwards.
func (b *Balancer) Shutdown(ctx context.Context, timeout time.Duration) {
	b.server.Shutdown(ctx, timeout)
}

// Retire stops accepting, on sockets that another process now serves.
func (b *Balancer) Retire() { b.server.Retire() }

// AwaitRetired waits, after Retire, until every connection has ended or ctx has.
func (b *Balancer) AwaitRetired(ctx context.Context) { b.server.AwaitRetired(ctx) }
