package registrar

import (
	"context"
	"slices"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// Presence is what keeps an address in the registry.
type Presence int

// The presences.
const (
	// Absent: nothing does.
	Absent Presence = iota
	// Listed: the address has a node.
	Listed
	// Vouched: a sidecar vouches for it, and so has a node for it or is about to create one.
	Vouched
)

// ReadPresence reads what keeps an address in the registry now, in any session.
func ReadPresence(ctx context.Context, s *session.Session, layout registry.Layout, name string, addr registry.Address) (Presence, error) {
	if err := s.Sync(ctx); err != nil {
		return Absent, err
	}
	marks, err := s.Children(ctx, layout.Marks(name))
	if session.Inconclusive(err) {
		return Absent, err
	}
	for _, child := range marks.Children {
		if mark, err := registry.ParseMark(child); err == nil && mark.Addr == addr && mark.Cause == registry.CauseVouching {
			return Vouched, nil
		}
	}
	for _, f := range format.NodeFormats() {
		dir := f.Dir(layout, name)
		if dir == "" {
			continue
		}
		listing, err := s.Children(ctx, dir)
		if session.Inconclusive(err) {
			return Absent, err
		}
		if slices.ContainsFunc(listing.Children, func(child string) bool { return f.IsNodeFor(child, addr) }) {
			return Listed, nil
		}
	}
	return Absent, nil
}
