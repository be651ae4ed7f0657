package registrar

import (
	"context"
	"errors"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/application"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// Succeed makes the Registrar the successor of one that has stopped, in this process or
// another. nodes and removed are from that one's Status. Call it before Run.
func (r *Registrar) Succeed(nodes []string, removed time.Time) {
	r.succeeds = true
	r.succeedsHolder = len(nodes) > 0
	r.status = Status{Nodes: nodes, Removed: removed}
}

// DeleteOwnNodes deletes the nodes that a session has for an address, and no others.
func DeleteOwnNodes(ctx context.Context, s *session.Session, layout registry.Layout, name string, addr registry.Address) (failures error) {
	note := func(err error) {
		if !errors.Is(err, session.ErrNoNode) && !errors.Is(err, session.ErrNoAuth) {
			failures = errors.Join(failures, err)
		}
	}
	for _, f := range format.NodeFormats() {
		dir := f.Dir(layout, name)
		if dir == "" {
			continue
		}
		listing, err := s.Children(ctx, dir)
		note(err)
		for _, child := range listing.Children {
			if !f.IsNodeFor(child, addr) {
				continue
			}
			node, err := s.Stat(ctx, dir+"/"+child)
			if err == nil && node.EphemeralOwner == s.ID() {
				err = s.Delete(ctx, dir+"/"+child, session.AnyVersion)
			}
			note(err)
		}
	}
	return errors.Join(failures, application.DeleteOwnNode(ctx, s, layout, name, addr))
}
