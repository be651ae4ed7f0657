package discovery

import (
	"maps"
	"net/netip"
	"time"

	"github.com/zksidecar/zksidecar/registry"
)

// closedPorts remembers the instances whose port was found closed. An open port does not prove who
// is behind it, but one that has been closed proves that the process there may be another. It does no I/O.
type closedPorts map[netip.AddrPort]*closedPort

type closedPort struct {
	at time.Time
	// started is that of the instance's node. A node with another is a new registration.
	started time.Time
	known   bool
}

func (ports closedPorts) add(addr netip.AddrPort, now time.Time) {
	if ports[addr] == nil {
		ports[addr] = &closedPort{}
	}
	ports[addr].at = now
}

// has reports whether the port has been closed since the instance registered.
func (ports closedPorts) has(addr netip.AddrPort, in *registry.Instance) bool {
	closed := ports[addr]
	switch {
	case closed == nil:
		return false
	case !closed.known:
		closed.started, closed.known = in.Started, true
	case !closed.started.Equal(in.Started):
		delete(ports, addr)
		return false
	}
	return true
}

// forget drops what was seen before a time, except at the addresses that ZooKeeper does not
// confirm. Until then the node of a dead sidecar may still have been listed.
func (ports closedPorts) forget(before time.Time, unconfirmed map[netip.AddrPort]bool) {
	maps.DeleteFunc(ports, func(addr netip.AddrPort, closed *closedPort) bool {
		return !unconfirmed[addr] && closed.at.Before(before)
	})
}
