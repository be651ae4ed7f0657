package hostservice

import (
	"net/netip"
	"time"

	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/registry/advertise"
)

// chosenAddress decides what becomes of an address that the sidecar chose by itself. It does no
// I/O. The address stays for as long as the host has it, whichever way ZooKeeper is reached.
type chosenAddress struct {
	missingSince time.Time // zero while the host has it
	// lost says that it has been missing for long, and outdated that another is to replace it.
	lost, outdated bool
}

// observe takes one look at the network. An address must be missing for the whole of patience,
// so that a renewed lease or a restarted interface moves nothing.
//
// An exclusive service never moves. Fencing knows it by its address, so at another one it could
// take over without the writes of a later primary.
func (c *chosenAddress) observe(addr netip.Addr, exclusive bool, network advertise.Network, patience time.Duration, now time.Time) {
	if network.Has(addr) {
		c.missingSince = time.Time{}
	} else if c.missingSince.IsZero() {
		c.missingSince = now
	}
	c.lost = !c.missingSince.IsZero() && now.Sub(c.missingSince) >= patience
	// Loopback is chosen only by a host that has no address yet.
	c.outdated = (c.lost || addr.IsLoopback()) && network.Choice.IsValid() && !exclusive
}

// FollowNetwork takes the service out while the address that the sidecar chose for it is lost,
// since another host may now answer there. It reports whether a Service at a new address should
// replace this one.
func (s *Service) FollowNetwork(network advertise.Network) (outdated bool) {
	s.mu.Lock()
	addr, checkAt, cfg := s.addr.Addr(), s.checkAt, s.cfg
	s.mu.Unlock()
	switch {
	case !checkAt.IsValid(), cfg.External.IsValid(), cfg.CheckAdvertised:
	case cfg.Advertise.IsValid():
		// If the lost address is the advertised one, the checks must fail: callers cannot reach it.
		if checkAt != addr && !network.Has(checkAt) && network.Choice.IsValid() {
			s.moveChecks(addr)
		}
	default:
		s.update(func() {
			s.chosen.observe(addr, cfg.Exclusive, network, s.opts.Client.Status().Timeout, time.Now())
			outdated = s.chosen.outdated
			if s.chosen.lost == s.state.addressLost {
				return
			}
			s.state.addressLost = s.chosen.lost
			if s.chosen.lost {
				s.log.Warn("this host no longer has the advertised address", "address", addr)
			} else {
				s.resetHealth()
			}
		})
	}
	return outdated
}

// moveChecks chooses again where a service behind a port mapping is checked.
func (s *Service) moveChecks(advertised netip.Addr) {
	checkAt := checkAddress(advertised)
	s.update(func() {
		s.log.Info("the checks follow this host's new address", "address", checkAt)
		s.checkAt = checkAt
		s.restartChecks()
	})
}

func checkAddress(advertised netip.Addr) (addr netip.Addr) {
	process.WithoutReaping(func() { addr = advertise.CheckAddress(advertised) })
	return addr
}
