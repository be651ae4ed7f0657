package registrar

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// Several sidecars compete for one listing in two cases. An exclusive service lists one
// instance at most, and an external address is listed once however many vouch for it.
//
// The provider nodes themselves say who holds the listing, so they cannot outlast the hold.
// A sidecar reads the version of the service's claim node, finds no rival in any directory,
// and creates its nodes in a transaction that raises exactly that version. Of two that both
// found no rival, ZooKeeper refuses the second. No clock or timeout plays a part.

const (
	// claimTries is how many races a pass may lose before it reports the failure and pauses.
	claimTries = 10
	// sharedClaimData is what a sidecar of release 264c79b writes at each claim. It reads no data.
	// Later sidecars create their node with claimData, and a claim keeps the data that it finds.
	// So sharedClaimData means that the release has used the node, however long ago.
	sharedClaimData = `{"version":1}`
	claimData       = `{"version":1,"shared":false}`
)

// guard holds the steps that make a transaction fail if another sidecar has made a claim since
// the guard was read. It must be read before the directories.
type guard struct {
	path string
	own  session.Op
	// shared does the same for sidecars of release 264c79b.
	shared []session.Op
	// curator does the same for other environments that write in curatorDir. They have other claim
	// nodes, so it raises the version of the directory itself.
	curatorDir string
	curator    session.Op
}

func readGuard(ctx context.Context, s *session.Session, layout registry.Layout, service string) (guard, error) {
	g := guard{path: layout.Claim(service), curatorDir: layout.CuratorDir(service)}
	node, err := s.Get(ctx, g.path)
	if errors.Is(err, session.ErrNoNode) {
		err = createPersistent(ctx, s, g.path, claimData)
		if err == nil {
			node, err = s.Get(ctx, g.path)
		}
	}
	if err == nil && !layout.IsDefault() {
		g.shared, err = guardSharedClaim(ctx, s, registry.DefaultLayout.Claim(service))
	}
	if err == nil && g.curatorDir != "" {
		g.curator, err = guardDirectory(ctx, s, g.curatorDir)
	}
	if err != nil {
		return guard{}, fmt.Errorf("the service's lock cannot be used: %w", err)
	}
	g.own = session.SetOp(g.path, node.Data, node.Version)
	return g, nil
}

// guardSharedClaim keeps us apart from sidecars of release 264c79b, which use the default
// environment's claim node under any roots. To the default environment, a raised version
// is only a reason to read again.
func guardSharedClaim(ctx context.Context, s *session.Session, path string) ([]session.Op, error) {
	switch node, err := s.Get(ctx, path); {
	case session.Inconclusive(err):
		return nil, err
	case errors.Is(err, session.ErrNoNode):
		// The release creates the node before it looks for rivals. These two steps
		// require that it is still missing, and leave nothing behind.
		return []session.Op{session.CreateOp(path, session.Spec{Kind: session.Persistent}), session.DeleteOp(path, session.AnyVersion)}, nil
	case string(node.Data) == sharedClaimData:
		return []session.Op{session.SetOp(path, node.Data, node.Version)}, nil
	default:
		return nil, nil // only the default environment has used the node, or may use it
	}
}

// guardDirectory keeps the directory's data. One that is missing is created with version 0, and
// one that is forbidden stops the pass when it is listed.
func guardDirectory(ctx context.Context, s *session.Session, path string) (session.Op, error) {
	dir, err := s.Get(ctx, path)
	if !session.Inconclusive(err) {
		err = nil
	}
	return session.SetOp(path, dir.Data, dir.Version), err
}

// claim changes all the nodes in one guarded transaction, and notes in the plan what it has done.
func (p *pass) claim(ctx context.Context, g guard, record []session.Op) error {
	changes := record
	for _, d := range p.dirs {
		changes = append(changes, deleteOps(d.obsolete...)...)
		if d.create {
			// A transaction cannot make parents.
			_, err := p.session.Stat(ctx, d.path)
			if errors.Is(err, session.ErrNoNode) {
				err = createPersistent(ctx, p.session, d.path, "")
			}
			if err != nil {
				return err
			}
			changes = append(changes, d.createOps()...)
		}
	}
	if len(changes) == 0 {
		return nil
	}
	ops := slices.Insert(changes, 0, g.own)
	var curator []session.Op
	if slices.ContainsFunc(p.dirs, func(d dirChange) bool { return d.create && d.path == g.curatorDir }) {
		curator = []session.Op{g.curator}
	}
	created, err := p.commit(ctx, slices.Concat(g.shared, curator, ops))
	if errors.Is(err, session.ErrNoAuth) && curator != nil {
		// Registering needs no right to write the directory.
		created, err = p.commit(ctx, slices.Concat(g.shared, ops))
	}
	if errors.Is(err, session.ErrNoAuth) && g.shared != nil {
		// If an ACL keeps us from the shared node, it does the same to the release.
		created, err = p.commit(ctx, ops)
	}
	if err != nil {
		return fmt.Errorf("a transaction on the lock %s failed: %w", g.path, err)
	}
	for i, d := range p.dirs {
		p.dirs[i].obsolete = nil
		if d.create {
			p.dirs[i].keep = nodeIn(d.path, created)
		}
	}
	return nil
}

// lostRace reports whether a claim failed because something had changed since it was read.
func lostRace(err error) bool {
	return errors.Is(err, session.ErrBadVersion) || errors.Is(err, session.ErrNoNode) || errors.Is(err, session.ErrNodeExists)
}

// createPersistent takes a node that exists for a success.
func createPersistent(ctx context.Context, s *session.Session, path, data string) error {
	_, err := s.Create(ctx, path, session.Spec{Kind: session.Persistent, Parents: session.Persistent, Data: []byte(data)})
	if errors.Is(err, session.ErrNodeExists) {
		return nil
	}
	return err
}
