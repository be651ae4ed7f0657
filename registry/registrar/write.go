package registrar

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// carryOut makes the plan's changes. Everything is created before anything is deleted, so a
// change leaves no gap. failure is why the plan lacks a directory, if it does.
func (p *pass) carryOut(ctx context.Context, failure error) error {
	var ready []dirChange
	for _, d := range p.dirs {
		err := p.ensureNode(ctx, &d)
		if err == nil {
			ready = append(ready, d)
		}
		failure = cmp.Or(failure, err)
	}
	if failure != nil && p.want != nil {
		// An unwanted format's node stays until every wanted one is there.
		ready = slices.DeleteFunc(ready, func(d dirChange) bool { return d.prefix == "" })
	}
	// The old mark stays until a node or another mark takes its place.
	if p.cause != "" || len(p.own) > 0 {
		if err := p.writeMarks(ctx, ready); err != nil {
			return err
		}
	}
	for _, d := range ready {
		failure = cmp.Or(failure, p.deleteObsolete(ctx, d))
	}
	return failure
}

// ensureNode creates a directory's wanted node if that is still missing, and watches it.
func (p *pass) ensureNode(ctx context.Context, d *dirChange) (err error) {
	if d.prefix == "" {
		return nil
	}
	if d.keep == "" {
		d.keep, err = p.create(ctx, d)
		if err != nil {
			return err
		}
	}
	if _, err := p.session.WatchData(ctx, d.keep, p.watcher); err != nil {
		return err
	}
	p.own = append(p.own, d.keep)
	return nil
}

// create makes a node in one transaction with the takeover and the change of marks. If ZooKeeper
// refuses that, as it does while the directory is missing, it makes the node alone.
func (p *pass) create(ctx context.Context, d *dirChange) (string, error) {
	if d.takeOver != "" || len(p.markWriter.ops(p.marks)) > 0 {
		switch created, err := p.commit(ctx, d.createOps()); {
		case err == nil:
			return nodeIn(d.path, created), nil
		case session.Transient(err):
			return "", err
		case d.takeOver != "":
			d.obsolete = append(d.obsolete, d.takeOver)
		}
	}
	spec := d.spec
	spec.Kind = session.Ephemeral
	spec.Sequential = true
	return p.session.Create(ctx, d.path+"/"+d.prefix, spec)
}

// commit makes a transaction, with the change of marks unless ZooKeeper refuses that. It
// returns the nodes that it created.
func (p *pass) commit(ctx context.Context, ops []session.Op) ([]string, error) {
	if created, done, err := p.markWriter.applyWith(ctx, &p.marks, ops); done || err != nil {
		return created, err
	}
	return p.session.MultiCreate(ctx, ops)
}

// writeMarks writes a new mark in one transaction with the deletion of the obsolete
// nodes, and takes those from dirs. If ZooKeeper refuses that, the mark comes first.
func (p *pass) writeMarks(ctx context.Context, dirs []dirChange) error {
	if p.cause != "" {
		var deletions []session.Op
		for _, d := range dirs {
			deletions = append(deletions, deleteOps(d.obsolete...)...)
		}
		_, done, err := p.markWriter.applyWith(ctx, &p.marks, deletions)
		p.deleted = len(deletions) > 0 && (done || err != nil)
		if err != nil {
			return err
		}
		if done {
			for i := range dirs {
				dirs[i].obsolete = nil
			}
		}
	}
	return p.markWriter.apply(ctx, p.watcher, p.marks)
}

func (p *pass) deleteObsolete(ctx context.Context, d dirChange) (failure error) {
	for _, node := range d.obsolete {
		if err := p.session.Delete(ctx, node, session.AnyVersion); !errors.Is(err, session.ErrNoNode) {
			p.deleted = p.deleted || err == nil || session.Transient(err)
			failure = cmp.Or(failure, err)
		}
	}
	if failure == nil {
		p.cleaned[d.path] = true
	}
	return failure
}

// keepName makes the directories of a service that has no node. Callers then know that it exists,
// and can say why it has no instance. That is all, so a failure is no problem of the registration.
func (p *pass) keepName(ctx context.Context, service registry.Service) {
	for _, d := range p.dirs {
		if !slices.Contains(service.Formats, d.format) {
			continue
		}
		if d.missing {
			_, spec := format.Named(d.format).Node(registry.Registration{Service: service}, p.addr)
			_, err := p.session.Create(ctx, d.path, session.Spec{Kind: spec.Parents, Parents: spec.Parents})
			if errors.Is(err, session.ErrNoContainers) {
				_ = createPersistent(ctx, p.session, d.path, "")
			} else if err == nil && spec.Parents == session.Container {
				// ZooKeeper removes a container only if it has had a child. Nobody can see this one.
				child := d.path + "/none"
				_, _ = p.session.Multi(ctx, session.CreateOp(child, session.Spec{Kind: session.Ephemeral}), session.DeleteOp(child, session.AnyVersion))
			}
		}
		_, _ = p.session.WatchData(ctx, d.path, p.watcher) // to make it again when it is removed
	}
}

func (d dirChange) createOps() []session.Op {
	name := d.path + "/" + d.prefix
	spec := session.Spec{Kind: session.Ephemeral, Sequential: d.takeOver == "", Data: d.spec.Data}
	if d.takeOver == "" {
		return []session.Op{session.CreateOp(name, spec)}
	}
	return append(deleteOps(d.takeOver), session.CreateOp(name+sequenceOf(d.takeOver), spec))
}

// nodeIn returns the one of the nodes that is in a directory, or "".
func nodeIn(dir string, nodes []string) string {
	for _, node := range nodes {
		if path.Dir(node) == dir {
			return node
		}
	}
	return ""
}

func deleteOps(nodes ...string) (ops []session.Op) {
	for _, node := range nodes {
		ops = append(ops, session.DeleteOp(node, session.AnyVersion))
	}
	return ops
}
