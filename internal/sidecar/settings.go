package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/zksidecar/zksidecar/base/logging"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/dnsserver"
	"github.com/zksidecar/zksidecar/internal/config"
)

const resolvConf = "/etc/resolv.conf"

// complete adds to loaded settings what depends on the host or on this process.
func (s *Sidecar) complete(cfg *config.Config) error {
	if cfg.AccessLog {
		cfg.Balancer.AccessLog = s.output.Access // requests are not events, and stay out of the event log
	}
	cfg.Watch = slices.Clone(cfg.Watch)
	for _, upstream := range cfg.Balancer.Upstreams {
		cfg.Watch = append(cfg.Watch, upstream.Service)
	}
	// A service may be written with its domain, as callers write it.
	for _, names := range [][]string{cfg.Watch, cfg.DNS.ToProxy} {
		for i, name := range names {
			names[i] = catalog.PlainName(name, cfg.DNS.Domains)
		}
	}
	// With forwarding off, the hosts file and plain addresses may be all that is needed.
	if cfg.ForwardToSystem {
		switch _, err := dnsserver.SystemUpstreams(resolvConf, cfg.DNS.Listen); {
		case errors.Is(err, dnsserver.ErrOnlySelf):
			return errors.New("/etc/resolv.conf names only this sidecar; give --dns-forward the name servers for all other names, or off")
		case err != nil:
			return fmt.Errorf("%w; give --dns-forward", err)
		}
		cfg.DNS.ResolvConf = resolvConf
	}
	return nil
}

// chooseNameServers decides who answers our own lookups. Those must never come back to
// us, because we may need them to find ZooKeeper.
func (s *Sidecar) chooseNameServers(own dnsserver.Options) {
	if len(own.Forward) == 0 {
		own.ResolvConf = resolvConf
	}
	s.nameServers.Store(dnsserver.NewResolver(own))
}

// newResolver returns a resolver that follows chooseNameServers.
func (s *Sidecar) newResolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		return s.nameServers.Load().Dial(ctx, network, address)
	}}
}

// applySettings applies all but the host services. An error changes nothing.
func (s *Sidecar) applySettings(cfg *config.Config) error {
	s.configuring.Lock()
	defer s.configuring.Unlock()
	if err := s.checkChangeable(); err != nil {
		return err
	}
	old := s.servers.Load()
	if err := s.complete(cfg); err != nil {
		return badSettings(err)
	}
	next, err := s.openServers(cfg, old)
	if err != nil {
		return badSettings(err)
	}
	s.output.Configure(logging.Options{JSON: cfg.LogJSON, Level: cfg.LogLevel})
	if cfg.DNS.Listen != old.cfg.DNS.Listen || !slices.Equal(cfg.DNS.Forward, old.cfg.DNS.Forward) {
		s.chooseNameServers(cfg.DNS)
	}
	s.catalog.SetZone(cfg.Zone)
	s.tracker.Configure(cfg.Watch, cfg.Hold)
	s.upstreamCAs.Store(cfg.Balancer.RootCAs)
	s.moveMaintenance(cfg)
	before := s.listeners()
	s.switchServers(old, next)
	if before != s.listeners() || !slices.Equal(portsOf(old.cfg), portsOf(cfg)) {
		s.logListeners()
	}
	return nil
}

func (s *Sidecar) logListeners() {
	l := s.listeners()
	s.log.Info("zksidecar is listening", "version", s.opts.Version, "dns", orOff(l.DNS), "proxy", orOff(l.Proxy), "admin", orOff(l.Admin))
}
