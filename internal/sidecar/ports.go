package sidecar

import (
	"context"
	"io"
	"log/slog"
	"net"
	"reflect"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/base/listen"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/dnsserver"
	"github.com/zksidecar/zksidecar/internal/admin"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/config"
)

// ports owns the listening sockets, and the servers on them.
type ports struct {
	life     *lifecycle
	log      *slog.Logger
	catalog  *catalog.Catalog
	balancer *balancer.Balancer
	newAdmin func(*config.Config) *admin.Server

	sockets listen.Set
	current atomic.Pointer[servers]
	// running counts the servers that have yet to finish, and failed gets the first error of one.
	running atomic.Int32
	failed  chan error
}

// servers are the parts that a reload replaces when their settings change. One that is
// off is nil.
type servers struct {
	cfg   *config.Config
	dns   *dnsserver.Server
	admin *admin.Server
}

// open binds the ports of cfg and configures the balancer. It returns the servers
// for cfg, of which those that old lacks are yet to be started. An error changes nothing.
func (p *ports) open(cfg *config.Config, old *servers) (_ *servers, err error) {
	var opened []io.Closer
	defer func() {
		if err == nil {
			p.sockets.Keep(portsOf(cfg))
			return
		}
		for _, conn := range opened {
			conn.Close()
		}
		p.sockets.Keep(portsOf(old.cfg))
		err = explainListen(err)
	}()
	if err := p.sockets.Open(portsOf(cfg)); err != nil {
		return nil, err
	}
	next := &servers{cfg: cfg}
	if old.dns != nil && reflect.DeepEqual(cfg.DNS, old.cfg.DNS) {
		next.dns = old.dns
	} else if cfg.DNS.Listen.IsValid() {
		tcp, err := p.sockets.TCP(dnsPort(cfg))
		if err != nil {
			return nil, err
		}
		opened = append(opened, tcp)
		udp, err := p.sockets.UDP(dnsPort(cfg))
		if err != nil {
			return nil, err
		}
		opened = append(opened, udp)
		next.dns = dnsserver.New(cfg.DNS, old.dns, p.catalog, p.log)
		if err := next.dns.Attach(tcp, udp); err != nil {
			return nil, err
		}
	}
	if old.admin != nil && cfg.Admin == old.cfg.Admin {
		next.admin = old.admin
	} else if cfg.Admin.IsValid() {
		tcp, err := p.sockets.TCP(adminPort(cfg))
		if err != nil {
			return nil, err
		}
		opened = append(opened, tcp)
		next.admin = p.newAdmin(cfg)
		next.admin.Attach(tcp)
	}
	return next, p.balancer.Configure(cfg.Balancer, func(u balancer.Upstream) (*net.TCPListener, error) {
		return p.sockets.TCP(balancerPort(u))
	})
}

// replace starts those of next that old lacks, and retires those that they replace.
func (p *ports) replace(old, next *servers) {
	p.current.Store(next)
	if next.dns != old.dns {
		if next.dns != nil {
			p.serve(next.dns.Run)
		}
		if old.dns != nil {
			old.dns.Retire()
		}
	}
	if next.admin != old.admin {
		if next.admin != nil {
			p.serve(next.admin.Run)
		}
		if old.admin != nil {
			old.admin.Retire()
		}
	}
}

// serve runs a server. Its failure stops the sidecar.
func (p *ports) serve(run func(context.Context) error) {
	p.running.Add(1)
	p.life.running.Go(func() {
		defer p.running.Add(-1)
		if err := run(p.life.ctx); err != nil {
			select {
			case p.failed <- err:
			default:
			}
		}
	})
}

// retire leaves every port to the new process. It does not close the sockets, which resume needs.
func (p *ports) retire() {
	now := p.current.Load()
	p.balancer.Retire()
	if now.dns != nil {
		now.dns.Retire()
	}
	if now.admin != nil {
		now.admin.Retire()
	}
}

// resume serves the ports again after retire.
func (p *ports) resume() error {
	none := &servers{cfg: p.settings()}
	next, err := p.open(none.cfg, none)
	if err == nil {
		p.replace(none, next)
	}
	return err
}

// settings are the latest that were applied, after Listen.
func (p *ports) settings() *config.Config { return p.current.Load().cfg }

func (p *ports) listeners() api.Listeners {
	now := p.current.Load()
	l := api.Listeners{Proxy: p.balancer.Addr()}
	if now.dns != nil {
		l.DNS = now.dns.Addr()
	}
	if now.admin != nil {
		l.Admin = now.admin.Addr()
	}
	return l
}

// Describe names no metric, which lets them come and go.
func (*ports) Describe(chan<- *prometheus.Desc) {}

// Collect gives the metrics of the present DNS server, if there is one.
func (p *ports) Collect(metrics chan<- prometheus.Metric) {
	if dns := p.current.Load().dns; dns != nil {
		dns.Collect(metrics)
	}
}
