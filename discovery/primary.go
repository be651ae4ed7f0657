package discovery

import (
	"slices"

	"github.com/zksidecar/zksidecar/registry"
)

func isExclusive(in registry.Instance) bool { return in.Exclusive }

// onlyPrimary leaves the nodes of one exclusive instance, if the listing has any. It has
// two only if the primary changed between the reads of two directories. Neither counts
// then, and the event for that change brings the next read.
func onlyPrimary(listed []registry.Instance) (_ []registry.Instance, exclusive bool) {
	if !slices.ContainsFunc(listed, isExclusive) {
		return listed, false
	}
	listed = slices.DeleteFunc(listed, func(in registry.Instance) bool { return !in.Exclusive })
	if slices.ContainsFunc(listed, func(in registry.Instance) bool { return in.HostPort() != listed[0].HostPort() }) {
		return nil, true
	}
	return listed, true
}

// forgetUnlisted drops all that might serve in place of a listed instance. It is for a
// service that has become exclusive, whose other instances must never come back.
func (f *serviceWatcher) forgetUnlisted() {
	f.retained.held = nil
	clear(f.departures)
}

// withoutPrimary gives the peers that may be saved. Another instance may be the primary by
// the time that they are used.
func withoutPrimary(peers []Peer) []Peer {
	return slices.DeleteFunc(peers, func(p Peer) bool { return p.Exclusive })
}
