package registrar

import (
	"context"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// occupantLifetime is how long the node of a dead sidecar stays if no other comes to its address.
// A live sidecar writes its node four times as often.
const occupantLifetime = 24 * time.Hour

// sweep deletes the nodes, at all addresses, that have not been written for their lifetime. Of all
// sidecars, only the one that writes the root does that, once in a lifetime. now is ZooKeeper's time.
// A node that an error leaves is found by the next sweep.
func (all *Occupants) sweep(ctx context.Context, s *session.Session, now time.Time) {
	isOld := func(node session.Node) bool { return now.Sub(time.UnixMilli(node.Mtime)) > all.lifetime }
	root, err := s.Get(ctx, registry.AddressesRoot)
	if err != nil || !isOld(root) {
		return
	}
	if _, err := s.Set(ctx, registry.AddressesRoot, root.Data, root.Version); err != nil {
		return
	}
	addresses, _ := s.Children(ctx, registry.AddressesRoot)
	for _, address := range addresses.Children {
		dir := registry.AddressesRoot + "/" + address
		listing, err := s.Children(ctx, dir)
		if err == nil && len(listing.Children) == 0 && isOld(listing) {
			_ = s.Delete(ctx, dir, listing.Version) // ZooKeeper 3.4 has no containers
		}
		for _, name := range listing.Children {
			if node, err := s.Stat(ctx, dir+"/"+name); err == nil && isOld(node) {
				_ = s.Delete(ctx, dir+"/"+name, node.Version)
			}
		}
	}
}
