package sidecar

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"

	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/routing"
)

// callerAddress is the address that the sidecar would advertise without --advertise.
type callerAddress struct {
	mu     sync.Mutex // held until the catalog has been told
	chosen netip.Addr
}

// describeCaller tells the routing rules who calls: the first service that runs on this host, at its
// address. chosen is zero unless there is a new choice of address.
func (s *Sidecar) describeCaller(cfg *config.Config, chosen netip.Addr) {
	s.caller.mu.Lock()
	defer s.caller.mu.Unlock()
	own := config.Service{Advertise: cfg.Advertise()}
	if i := slices.IndexFunc(cfg.Services, func(c config.Service) bool { return !c.External.IsValid() }); i >= 0 {
		own = cfg.Services[i]
	}
	s.caller.chosen = cmp.Or(chosen, s.caller.chosen)
	if !own.Advertise.IsValid() && !s.caller.chosen.IsValid() {
		s.caller.chosen = chooseAddress(cmp.Or(s.client.Status().LocalAddr, netip.IPv6Loopback())) // for saved peers, if ZooKeeper is down
	}
	meta := append([]registry.Param{{Key: registry.ZoneParam, Value: cfg.Zone}}, own.Meta...)
	s.catalog.SetCallerParams(routing.CallerParams(cmp.Or(own.Advertise, s.caller.chosen), own.Name, meta))
}

// followCaller chooses the address again once ZooKeeper is reached, since our end of that connection decides it.
func (s *Sidecar) followCaller() {
	if _, err := s.client.Session(s.life.inCharge()); err == nil && !s.ports.settings().Advertise().IsValid() {
		s.describeCaller(s.ports.settings(), chooseAddress(s.client.Status().LocalAddr))
	}
}
