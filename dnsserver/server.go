// Package dnsserver answers DNS queries for the services in a catalog, and
// forwards all others.
//
// A query comes in by one of two paths. The general one reads a message at a
// time and parses it with miekg/dns. The fast one, for UDP on Linux, reads in
// batches and scans common queries in place. Both end in Server.handle, so what
// a name means is decided once. Neither waits for ZooKeeper or an upstream: such
// a query is postponed to a goroutine of its own.
package dnsserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/base/wait"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// Options are a server's settings. They are taken to be valid.
type Options struct {
	Listen netip.AddrPort
	// Domains are answered from the catalog. They are in lower case and have no
	// trailing dot.
	Domains []string
	// TTL is the lifetime of every answer, negative ones included.
	TTL time.Duration
	// Forward lists the name servers for all other names, in order of
	// preference. Without any, those names are refused.
	Forward []netip.AddrPort
	// ResolvConf, if set, is a file whose name servers replace Forward, and are
	// read again when it changes.
	ResolvConf string
	// ToProxy lists the services whose plain name resolves to ProxyAddr. "*"
	// stands for every service that has an instance which speaks HTTP.
	ToProxy []string
	// ProxyAddr is where the balancer listens. If that is a wildcard, callers are
	// given the address at which they reached this server.
	ProxyAddr netip.Addr
}

// Server is a DNS server over UDP and TCP. Call Attach, then Run. Its settings never
// change: a new Server takes over the sockets, and the old one is retired.
type Server struct {
	opts    Options
	catalog *catalog.Catalog
	log     *slog.Logger

	zones     []*zone // longest domain first
	addresses *addressRecords
	forwarder *forwarder
	*shared

	addr netip.AddrPort
	udp  *net.UDPConn
	tcp  *net.TCPListener
	// tasks holds the TCP connections, and postponed the UDP queries that wait.
	tasks, postponed sync.WaitGroup
}

// shared is what a server has in common with the one that it replaces.
type shared struct {
	counters counters
	// The limits are separate, so that a dead upstream cannot block first lookups,
	// and a slow ZooKeeper cannot block forwarding.
	forRegistry, forUpstream pendingQueries
	// latest answers on every TCP connection, since one can outlast its server's settings.
	latest atomic.Pointer[Server]
}

// New returns a server that answers from catalog. Unless it is nil, previous is the server
// that this one is to replace, and whose counts go on.
func New(opts Options, previous *Server, services *catalog.Catalog, log *slog.Logger) *Server {
	opts.Listen = unmap(opts.Listen)
	ttl := uint32(opts.TTL / time.Second)
	s := &Server{opts: opts, catalog: services, log: log, addresses: newAddressRecords(ttl)}

	proxied := newProxiedNames(opts.ToProxy, opts.ProxyAddr)
	for _, domain := range opts.Domains {
		s.zones = append(s.zones, newZone(domain, ttl, s.addresses, proxied))
	}
	slices.SortFunc(s.zones, func(a, b *zone) int { return cmp.Compare(len(b.domain), len(a.domain)) })

	others := withoutSelf(opts.Forward, opts.Listen)
	if len(others) < len(opts.Forward) {
		log.Warn("not forwarding DNS to the sidecar's own address", "address", opts.Listen)
	}
	s.forwarder = newForwarder(newNameServers(others, opts.ResolvConf, opts.Listen, log))
	if previous == nil {
		s.shared = new(shared)
	} else {
		s.shared = previous.shared
	}
	return s
}

// Attach gives the server its sockets, which are bound to Options.Listen. Run closes them.
func (s *Server) Attach(tcp *net.TCPListener, udp *net.UDPConn) error {
	s.addr = netip.AddrPortFrom(s.opts.Listen.Addr(), tcp.Addr().(*net.TCPAddr).AddrPort().Port())
	s.tcp, s.udp = tcp, udp
	if err := prepareUDP(udp, s.addr.Addr()); err != nil {
		return fmt.Errorf("serve DNS: %w", err)
	}
	return nil
}

// Addr is the address of the sockets.
func (s *Server) Addr() netip.AddrPort { return s.addr }

// Upstreams lists the name servers to which queries are forwarded now.
func (s *Server) Upstreams() []netip.AddrPort { return s.forwarder.upstreams.current().addrs() }

// Retire stops taking queries and connections. Run returns when those that have been
// taken are answered, and each TCP connection has closed or gone idle.
func (s *Server) Retire() {
	_ = s.udp.SetReadDeadline(time.Unix(1, 0)) // replies still need the socket; fails only if it is closed
	s.tcp.Close()
}

// Run serves until ctx ends. It then closes the listeners, and returns nil once
// nothing of the server is left running.
func (s *Server) Run(ctx context.Context) error { return s.run(ctx, s.serveBatches) }

func (s *Server) run(ctx context.Context, serveUDP func(context.Context) error) error {
	s.addresses.refreshNetworks(s.log)
	s.latest.Store(s)

	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	background.Go(func() {
		for wait.Sleep(ctx, networkRefreshInterval) {
			s.addresses.refreshNetworks(s.log)
		}
	})
	background.Go(func() {
		for s.opts.ResolvConf != "" && wait.Sleep(ctx, resolvConfInterval) {
			s.forwarder.upstreams.refresh()
		}
	})
	// Docker, like resolv.conf, can name no other port. Elsewhere a probe would rarely find anything.
	if s.addr.Port() == 53 {
		background.Go(func() { s.forwarder.findLoops(ctx) })
	}
	background.Go(func() {
		<-ctx.Done()
		s.udp.Close()
		s.tcp.Close()
	})
	s.tasks.Go(func() { s.serveTCP(ctx) })
	err := serveUDP(ctx)
	if errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded) {
		err = nil
	} else {
		err = fmt.Errorf("serve DNS: %w", err)
		cancel()
	}
	s.postponed.Wait()
	s.udp.Close()
	s.tasks.Wait()
	return err
}

func unmap(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
}
