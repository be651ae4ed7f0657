package sidecar

import (
	"context"
	"io"
	"net"
	"reflect"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/dnsserver"
	"github.com/zksidecar/zksidecar/internal/admin"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/config"
)

// servers are the parts that a reload replaces when their settings change. One that is
// off is nil.
type servers struct {
	cfg   *config.Config
	dns   *dnsserver.Server
	admin *admin.Server
}

// Listen binds every port, or none. Its error names the setting and what to do.
func (s *Sidecar) Listen() error {
	if s.opts.Predecessor != nil {
		if err := s.receiveOffer(); err != nil {
			return err
		}
	}
	next, err := s.openServers(s.cfg, &servers{})
	if err == nil {
		s.servers.Store(next)
	}
	return err
}

// openServers binds the ports of cfg and configures the balancer. It returns the servers
// for cfg, of which those that old lacks are yet to be started. An error changes nothing.
func (s *Sidecar) openServers(cfg *config.Config, old *servers) (_ *servers, err error) {
	var opened []io.Closer
	defer func() {
		if err == nil {
			s.sockets.Keep(portsOf(cfg))
			return
		}
		for _, conn := range opened {
			conn.Close()
		}
		s.sockets.Keep(portsOf(old.cfg))
		err = explainListen(err)
	}()
	if err := s.sockets.Open(portsOf(cfg)); err != nil {
		return nil, err
	}
	next := &servers{cfg: cfg}
	if old.dns != nil && reflect.DeepEqual(cfg.DNS, old.cfg.DNS) {
		next.dns = old.dns
	} else if cfg.DNS.Listen.IsValid() {
		tcp, err := s.sockets.TCP(dnsPort(cfg))
		if err != nil {
			return nil, err
		}
		opened = append(opened, tcp)
		udp, err := s.sockets.UDP(dnsPort(cfg))
		if err != nil {
			return nil, err
		}
		opened = append(opened, udp)
		next.dns = dnsserver.New(cfg.DNS, old.dns, s.catalog, s.log)
		if err := next.dns.Attach(tcp, udp); err != nil {
			return nil, err
		}
	}
	if old.admin != nil && cfg.Admin == old.cfg.Admin {
		next.admin = old.admin
	} else if cfg.Admin.IsValid() {
		tcp, err := s.sockets.TCP(adminPort(cfg))
		if err != nil {
			return nil, err
		}
		opened = append(opened, tcp)
		next.admin = s.newAdmin(cfg)
		next.admin.Attach(tcp)
	}
	return next, s.balancer.Configure(cfg.Balancer, func(u balancer.Upstream) (*net.TCPListener, error) {
		return s.sockets.TCP(balancerPort(u))
	})
}

func (s *Sidecar) newAdmin(cfg *config.Config) *admin.Server {
	dropped := prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "zksidecar_log_lines_dropped_total", Help: "Log lines that standard error did not take."},
		func() float64 { return float64(s.output.Dropped()) })
	return admin.New(admin.Options{
		Listen: cfg.Admin, Domains: func() []string { return s.settings().DNS.Domains }, Sidecar: s, Catalog: s.catalog,
		Collectors: []prometheus.Collector{s.balancer, dropped, dnsCollector{s}}, ZooKeeper: s.client, Leases: s.leases,
		Layout: s.cfg.Layout, Successor: s.successorAdmin, Predecessors: s.predecessorSockets,
	}, s.log)
}

// switchServers starts those of next that old lacks, and retires those that they replace.
func (s *Sidecar) switchServers(old, next *servers) {
	s.servers.Store(next)
	if next.dns != old.dns {
		if next.dns != nil {
			s.serve(next.dns.Run)
		}
		if old.dns != nil {
			old.dns.Retire()
		}
	}
	if next.admin != old.admin {
		if next.admin != nil {
			s.serve(next.admin.Run)
		}
		if old.admin != nil {
			old.admin.Retire()
		}
	}
}

// serve runs a server. Its failure stops the sidecar.
func (s *Sidecar) serve(run func(context.Context) error) {
	s.serving.Add(1)
	s.running.Go(func() {
		defer s.serving.Add(-1)
		if err := run(s.lifetime); err != nil {
			select {
			case s.failed <- err:
			default:
			}
		}
	})
}

// settings are the latest that were applied, after Listen.
func (s *Sidecar) settings() *config.Config { return s.servers.Load().cfg }

func (s *Sidecar) listeners() api.Listeners {
	l, now := api.Listeners{Proxy: s.balancer.Addr()}, s.servers.Load()
	if now.dns != nil {
		l.DNS = now.dns.Addr()
	}
	if now.admin != nil {
		l.Admin = now.admin.Addr()
	}
	return l
}

// dnsCollector gives the metrics of the present DNS server, if there is one.
type dnsCollector struct{ sidecar *Sidecar }

// Describe names no metric, which lets them come and go.
func (dnsCollector) Describe(chan<- *prometheus.Desc) {}

func (c dnsCollector) Collect(metrics chan<- prometheus.Metric) {
	if dns := c.sidecar.servers.Load().dns; dns != nil {
		dns.Collect(metrics)
	}
}
