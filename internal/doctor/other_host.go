package doctor

import (
	"context"
	"fmt"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry/advertise"
)

// checksOtherHost finds a service that is advertised at an address which is not this host's,
// while its checks probe this host. That is right behind a port mapping, and otherwise the
// checks say nothing about what callers reach. It reports whether that explains the phase.
func (e *diagnosis) checksOtherHost(ctx context.Context, service api.HostService) bool {
	addr := service.Address
	if service.External || service.CheckedAt == "" || !addr.IsValid() || advertise.CheckAddress(addr.Addr()) == addr.Addr() {
		return false
	}
	mismatch := fmt.Sprintf("%s is advertised at %s, which is not an address of this host, but its checks probe this host, at %s.", service.Name, addr, service.CheckedAt)
	fix := fmt.Sprintf("If the service runs on that host, replace --advertise and --port with --external %s.", addr)
	const mapped = " If that address is forwarded to this host, "
	switch open := accepts(ctx, addr.Addr(), addr.Port()); {
	case service.Phase == api.Unhealthy && open && len(closed(ctx, service.CheckedAt)) > 0:
		e.add(Problem, "other-host", mismatch+" Nothing listens there, so it is not registered.", fix+mapped+"start the service, or correct --port.")
	case service.Phase == api.Registered && !open:
		// Some NATs do not turn a connection back to where it came from.
		level := Problem
		if addr.Port() != service.Port || !addr.Addr().IsPrivate() {
			level = Note
		}
		e.add(level, "other-host", mismatch+" It is registered as healthy, and takes no connection from here.", fix+mapped+"try it from another host.")
	case service.Phase == api.Registered && service.Problem == "" && addr.Port() == service.Port:
		e.add(Note, "other-host", mismatch, fix+mapped+"nothing is wrong.")
	default:
		return false
	}
	return true
}
