package application

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// DeleteOwnNode deletes the node that a session has for an address, and no other.
func DeleteOwnNode(ctx context.Context, s *session.Session, layout registry.Layout, service string, addr registry.Address) error {
	if layout.Applications() == "" {
		return nil
	}
	node := ownNode{session: s, path: layout.OwnApplicationNode(service, addr)}
	return node.remove(ctx, false)
}

// ownNode is a node that is named after our address, as one session last saw it.
type ownNode struct {
	session *session.Session
	path    string

	exists, held bool // held says that the session owns it
	// replaced says that the session has taken the node from another, which it does once.
	// Two live sidecars would otherwise take it from each other for ever.
	replaced bool
}

// read signals w, unless that is nil, at the node's next change.
func (n *ownNode) read(ctx context.Context, w *session.Watcher) error {
	node, err := n.session.WatchStat(ctx, n.path, w)
	if err != nil && !errors.Is(err, session.ErrNoNode) {
		return err
	}
	n.exists, n.held = err == nil, node.EphemeralOwner == n.session.ID()
	return nil
}

// write comes after read. A change and a takeover are atomic, so consumers see no gap.
func (n *ownNode) write(ctx context.Context, data []byte) (err error) {
	spec := session.Spec{Kind: session.Ephemeral, Data: data}
	switch {
	case !n.exists:
		_, err = n.session.Create(ctx, n.path, spec)
	case n.held:
		var node session.Node
		node, err = n.session.Get(ctx, n.path)
		if err == nil && !bytes.Equal(node.Data, data) {
			_, err = n.session.Set(ctx, n.path, data, node.Version)
		}
	case n.replaced:
		return nil
	default:
		_, err = n.session.Multi(ctx, session.DeleteOp(n.path, session.AnyVersion), session.CreateOp(n.path, spec))
		n.replaced = err == nil
	}
	if err == nil {
		n.exists, n.held = true, true
	}
	return err
}

// remove deletes the node if it is ours, or if others' are to go too.
func (n *ownNode) remove(ctx context.Context, others bool) error {
	if err := n.read(ctx, nil); err != nil || !n.exists || (!n.held && !others) {
		return err
	}
	if err := n.session.Delete(ctx, n.path, session.AnyVersion); err != nil && !errors.Is(err, session.ErrNoNode) {
		return err
	}
	n.exists, n.held = false, false
	return nil
}

// ensureDirectory makes one of the application's directories. Consumers trust it once the mapping
// names the application, so it must not be a way around the ACL of the providers.
func (w *Writer) ensureDirectory(ctx context.Context, dir string, holdsSecret bool) error {
	acl, err := w.session.ACL(ctx, dir)
	if errors.Is(err, session.ErrNoNode) {
		err = w.createPersistent(ctx, dir, nil)
		if err == nil {
			acl, err = w.session.ACL(ctx, dir)
		}
	}
	if err != nil {
		return err
	}
	providers := w.layout.Providers(w.name)
	providersACL, err := w.session.ACL(ctx, providers)
	switch {
	case err != nil:
		return err
	case session.AnyoneMayCreate(acl) && !session.AnyoneMayCreate(providersACL):
		return fmt.Errorf("anyone may create nodes in %s, and not in %s; give the first the ACL of the second", dir, providers)
	case holdsSecret && session.AnyoneMayRead(acl) && !session.AnyoneMayRead(providersACL):
		return fmt.Errorf("anyone could read a secret of --meta in %s, and not in %s; give the first the ACL of the second", dir, providers)
	default:
		return nil
	}
}

// useRevision makes the node of our revision, whose name follows from its data. The node is a
// container with a child for each instance, so the server removes it, and any token in it, after
// the last of them. Dubbo reads no child. The server removes only a container that has had a
// child, so the node stays if we die before ours exists. The next instance of the revision uses it.
func (w *Writer) useRevision(ctx context.Context) error {
	revision, data := format.OwnMetadata(w.listed.Service)
	application := registry.OwnApplication(w.name)
	node := w.layout.Revision(application, revision)
	if err := w.ensureDirectory(ctx, w.layout.Revisions(application), slices.ContainsFunc(w.listed.Service.Meta, registry.Param.MayBeSecret)); err != nil {
		return err
	}
	child := w.layout.RevisionUser(application, revision, w.addr)
	if w.uses[child] == nil {
		w.uses[child] = &ownNode{session: w.session, path: child}
	}
	w.needed = w.uses[child]
	if err := w.needed.read(ctx, w.watcher); err != nil {
		return err
	}
	if !w.needed.exists {
		_, err := w.session.Create(ctx, node, session.Spec{Kind: session.Container, Data: data})
		if errors.Is(err, session.ErrNoContainers) {
			err = w.createPersistent(ctx, node, data)
		}
		if err != nil && !errors.Is(err, session.ErrNodeExists) {
			return err
		}
	}
	return w.needed.write(ctx, nil)
}

// releaseRevisions comes after our node has gone, or has been written. It keeps the needed
// revision even if the node was refused, so that the next try does not write it again.
func (w *Writer) releaseRevisions(ctx context.Context) error {
	for child, use := range w.uses {
		if use == w.needed {
			continue
		}
		if err := use.remove(ctx, false); err != nil {
			return err
		}
		delete(w.uses, child)
	}
	return nil
}

// ensureMapping adds our application to the interface's. If another writer comes first, the
// watch on the mapping brings the next try.
func (w *Writer) ensureMapping(ctx context.Context) error {
	own := registry.OwnApplication(w.name)
	mapping := &w.survey.mapping
	switch {
	case !mapping.Exists():
		return w.createPersistent(ctx, mapping.Path, []byte(own))
	case slices.Contains(format.ParseMapping([]byte(mapping.Value)), own):
		return nil
	default:
		data := strings.TrimPrefix(mapping.Value+","+own, ",")
		_, err := w.session.Set(ctx, mapping.Path, []byte(data), mapping.Stat.Version)
		return err
	}
}

func (w *Writer) createPersistent(ctx context.Context, path string, data []byte) error {
	_, err := w.session.Create(ctx, path, session.Spec{Kind: session.Persistent, Parents: session.Persistent, Data: data})
	if errors.Is(err, session.ErrNodeExists) {
		return nil
	}
	return err
}
