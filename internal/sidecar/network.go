package sidecar

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/base/netns"
	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/base/wait"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/registry/advertise"
	"github.com/zksidecar/zksidecar/session"
)

// networkInterval is the time from one look at the network to the next.
const networkInterval = 2 * time.Second

var errDeadNetwork = errors.New("the network namespace has lost its interfaces, and no other program listens in it. " +
	"The container that owned it has probably stopped; restart the sidecar to join the new namespace")

// followNetwork moves the services whose chosen address has changed, for as long as this process
// is in charge. It reports a network namespace that has died.
func (s *Sidecar) followNetwork(dead chan<- error) {
	var namespace *netns.Watch
	if len(s.opts.Command) == 0 { // otherwise the container is the service's own
		namespace = netns.NewWatch(slices.ContainsFunc(s.opts.Config.Services, func(c config.Service) bool { return !c.External.IsValid() }))
	}
	var network advertise.Network
	for wait.Sleep(s.life.inCharge(), networkInterval) {
		if namespace != nil && namespace.IsDead() {
			dead <- errDeadNetwork
			return
		}
		var zkLocal netip.Addr
		if now := s.client.Status(); now.State == session.Connected {
			zkLocal = now.LocalAddr
		}
		var err error
		network, err = network.Next(zkLocal, chooseAddress)
		if err == nil && network.Choice.IsValid() {
			s.describeCaller(s.ports.settings(), network.Choice)
		}
		if err == nil && s.host.FollowNetwork(network) { // after an error nothing is known to have changed
			s.refreshServices()
		}
	}
}

func chooseAddress(zkLocal netip.Addr) (addr netip.Addr) {
	process.WithoutReaping(func() { addr, _ = advertise.Choose(zkLocal) })
	return addr
}
