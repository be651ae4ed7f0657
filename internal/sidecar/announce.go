package sidecar

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/internal/fleet"
)

// announce keeps this sidecar's node until it stops, or until another process has taken over.
func (s *Sidecar) announce() {
	announcer := &fleet.Announcer{Client: s.client, Layout: s.opts.Config.Layout, Describe: s.describe, Interval: fleet.AnnounceInterval, Log: s.log}
	announcer.Run(s.life.inCharge())
	ctx := s.life.term.Load().tidying
	if ctx.Err() != nil && s.containers != nil && s.client.Current() != nil { // the session may outlast this process
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.Background(), time.Second)
		defer cancel()
	}
	announcer.Withdraw(ctx)
}

func (s *Sidecar) describe() fleet.Sidecar {
	cfg := s.ports.settings()
	hostname, _ := os.Hostname() // without one, the addresses of its services tell it apart
	sidecar := fleet.Sidecar{
		Host: hostname, Zone: cfg.Zone, Version: s.opts.Version, Started: s.started.UTC().Truncate(time.Millisecond),
		Services: []fleet.HostService{}, Follows: []string{}, FollowsAll: slices.Contains(cfg.Watch, "*"),
	}
	for _, h := range s.host.Services() {
		service := fleet.HostService{Name: h.Name}
		if h.Addr.IsValid() {
			service.Address = h.Addr.String()
		}
		sidecar.Services = append(sidecar.Services, service)
	}
	if !sidecar.FollowsAll {
		for _, snap := range s.catalog.Snapshots() {
			sidecar.Follows = append(sidecar.Follows, snap.Name)
		}
	}
	return sidecar
}
