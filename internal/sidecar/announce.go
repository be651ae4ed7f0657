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
	announcer := &fleet.Announcer{Client: s.client, Layout: s.cfg.Layout, Describe: s.describe, Interval: fleet.AnnounceInterval, Log: s.log}
	ctx, cancel := context.WithCancel(s.lifetime)
	s.running.Go(func() {
		defer cancel()
		select {
		case <-s.handedOver:
		case <-ctx.Done():
		}
	})
	announcer.Run(ctx)
	announcer.Withdraw(s.lifetime)
}

func (s *Sidecar) describe() fleet.Sidecar {
	cfg := s.settings()
	host, _ := os.Hostname() // without one, the addresses of its services tell it apart
	sidecar := fleet.Sidecar{
		Host: host, Zone: cfg.Zone, Version: s.opts.Version, Started: s.started.UTC().Truncate(time.Millisecond),
		Services: []fleet.HostService{}, Follows: []string{}, FollowsAll: slices.Contains(cfg.Watch, "*"),
	}
	for _, h := range s.services() {
		service := fleet.HostService{Name: h.Name()}
		if addr := h.State().Addr; addr.IsValid() {
			service.Address = addr.String()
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
