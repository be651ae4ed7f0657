package registrar

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// Several sidecars compete for one listing in two cases. An exclusive service lists one
// instance at most, and an external address is listed once however many vouch for it.
//
// The provider nodes themselves say who holds the listing, so they cannot outlast the hold.
// A sidecar reads the version of the service's lock node, finds no rival in any directory,
// and creates its nodes in a transaction that raises exactly that version. Of two that both
// found no rival, ZooKeeper refuses the second. No clock or timeout plays a part.

const (
	lockData = `{"version":1}`
	// claimTries is how many races a pass may lose before it reports the failure and pauses.
	claimTries = 10
)

// ErrNotExclusive means that an exclusive service has an instance that ignores its lock.
var ErrNotExclusive = errors.New("another instance is registered beside the primary; give every instance of the service --exclusive")

// Role says why a healthy service has no node of its own. It is empty otherwise.
type Role string

// The roles.
const (
	// RoleStandby: another instance is the primary.
	RoleStandby Role = "standby"
	// RoleVouching: another sidecar lists the same external address.
	RoleVouching Role = "vouching"
)

// claimPlan is what one reading of the directories calls for.
type claimPlan struct {
	kept     []string  // our nodes that are as wanted
	create   []nodeDir // each with the nodes that its new one replaces
	obsolete []string
	// otherAddress: another instance is listed. otherSession: ours is, by a node that we must leave.
	otherAddress, otherSession bool
	// isPrimary says that our address has an exclusive node, so no other address has one.
	isPrimary bool
}

// claim makes the wanted nodes ours, or else sets the pass's role.
func (r *Registrar) claim(ctx context.Context, w *session.Watcher, p *pass) (err error) {
	for range claimTries {
		if err = r.claimOnce(ctx, w, p); !errors.Is(err, session.ErrBadVersion) && !errors.Is(err, session.ErrNoNode) {
			break
		}
	}
	return err
}

func (r *Registrar) claimOnce(ctx context.Context, w *session.Watcher, p *pass) error {
	s, exclusive := p.session, p.want.Service.Exclusive
	lock, err := ensurePersistent(ctx, s, r.layout.Claim(r.name), []byte(lockData))
	if err != nil {
		return fmt.Errorf("the service's lock cannot be used: %w", err)
	}
	var plan claimPlan
	dirs := r.nodeDirs(p.want)
	for _, nd := range dirs {
		// After a crash or an upgrade, the node at our address is our predecessor's. That of
		// an external address may be any sidecar's, and only an upgrade knows better.
		replacesOthers := !p.cleaned[nd.dir] && (!p.external || r.succeedsHolder)
		if err := plan.read(ctx, w, p, nd, replacesOthers); err != nil {
			return err
		}
	}
	switch changes := len(plan.create) > 0; {
	case exclusive && plan.otherAddress && changes && !plan.isPrimary, plan.otherSession && !p.external:
		p.role = RoleStandby
		return nil
	case plan.otherSession:
		p.role = RoleVouching
		return nil
	case changes || len(plan.obsolete) > 0:
		created, err := plan.commit(ctx, s, session.SetOp(r.layout.Claim(r.name), []byte(lockData), lock.Version))
		if err != nil {
			return fmt.Errorf("a transaction on the lock %s failed: %w", r.layout.Claim(r.name), err)
		}
		plan.kept = append(plan.kept, created...)
	}
	p.own, p.notAlone = plan.kept, exclusive && plan.otherAddress
	for _, nd := range dirs {
		p.cleaned[nd.dir] = true
	}
	for _, node := range p.own {
		if _, err := s.WatchData(ctx, node, w); err != nil {
			return err
		}
	}
	return nil
}

// read adds one directory to the plan, and watches it.
func (c *claimPlan) read(ctx context.Context, w *session.Watcher, p *pass, nd nodeDir, replacesOthers bool) error {
	s := p.session
	dir, err := s.WatchChildren(ctx, nd.dir, w)
	if err != nil && !errors.Is(err, session.ErrNoNode) && (nd.prefix != "" || !errors.Is(err, session.ErrNoAuth)) {
		return err
	}
	if nd.prefix != "" {
		switch err := nd.format.CheckDir(ctx, s, nd.dir, dir.Children); {
		case errors.Is(err, format.ErrDubboApplication):
			p.curatorBlocked, nd.prefix = true, ""
		case err != nil:
			return err
		}
	}
	missing := nd.prefix != ""
	for _, child := range dir.Children {
		if !nd.format.IsNodeFor(child, nd.addr) {
			c.otherAddress = true
			continue
		}
		path := nd.dir + "/" + child
		node, err := s.Get(ctx, path)
		if err != nil {
			return err
		}
		c.isPrimary = c.isPrimary || nd.format.IsExclusive(child, node.Data)
		switch ours := node.EphemeralOwner == s.ID(); {
		case !ours && !replacesOthers:
			c.otherSession = true
		case ours && missing && child[:len(child)-10] == nd.prefix && bytes.Equal(node.Data, nd.spec.Data):
			c.kept, missing = append(c.kept, path), false
		default:
			nd.obsolete = append(nd.obsolete, path)
		}
	}
	if c.obsolete = append(c.obsolete, nd.obsolete...); missing {
		c.create = append(c.create, nd)
	}
	return nil
}

// commit makes all the changes in one transaction, and returns the new nodes.
func (c *claimPlan) commit(ctx context.Context, s *session.Session, raiseVersion session.Op) ([]string, error) {
	ops := []session.Op{raiseVersion}
	for _, node := range c.obsolete {
		ops = append(ops, session.DeleteOp(node, session.AnyVersion))
	}
	for _, nd := range c.create {
		if _, err := ensurePersistent(ctx, s, nd.dir, nil); err != nil {
			return nil, err
		}
		path, spec := nd.dir+"/"+nd.prefix, session.Spec{Kind: session.Ephemeral, Sequential: true, Data: nd.spec.Data}
		if nd.takesOver && len(nd.obsolete) > 0 {
			old := slices.Min(nd.obsolete)
			path, spec.Sequential = path+old[len(old)-10:], false // as in takeOver
		}
		ops = append(ops, session.CreateOp(path, spec))
	}
	return s.MultiCreate(ctx, ops)
}

// ensurePersistent returns the record of a node, which it creates if it is missing.
func ensurePersistent(ctx context.Context, s *session.Session, path string, data []byte) (session.Node, error) {
	node, err := s.Stat(ctx, path)
	if !errors.Is(err, session.ErrNoNode) {
		return node, err
	}
	_, err = s.Create(ctx, path, session.Spec{Kind: session.Persistent, Parents: session.Persistent, Data: data})
	if err != nil && !errors.Is(err, session.ErrNodeExists) {
		return session.Node{}, err
	}
	return s.Stat(ctx, path)
}
