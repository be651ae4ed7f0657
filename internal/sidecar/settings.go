package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"

	"github.com/zksidecar/zksidecar/base/logging"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/dnsserver"
	"github.com/zksidecar/zksidecar/internal/config"
)

const resolvConf = "/etc/resolv.conf"

// complete adds to loaded settings what depends on the host or on this process.
func complete(cfg *config.Config, output *logging.Log) error {
	if cfg.AccessLog {
		cfg.Balancer.AccessLog = output.Access // requests are not events, and stay out of the event log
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

// nameServers is who answers our own lookups. Those must never come back to us, because we
// may need them to find ZooKeeper.
type nameServers struct{ current atomic.Pointer[net.Resolver] }

func (n *nameServers) choose(own dnsserver.Options) {
	if len(own.Forward) == 0 {
		own.ResolvConf = resolvConf
	}
	n.current.Store(dnsserver.NewResolver(own))
}

// resolver returns a resolver that follows each choice.
func (n *nameServers) resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		return n.current.Load().Dial(ctx, network, address)
	}}
}
