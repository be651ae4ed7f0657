package registrar

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// sequenceDigits is how many digits ZooKeeper appends to the name of a sequential node.
const sequenceDigits = 10

func sequenceOf(node string) string { return node[len(node)-sequenceDigits:] }

// readDirs returns the directories that it could read, and the first failure.
func (p *pass) readDirs(ctx context.Context, watchRivals bool) (dirs []directory, failure error) {
	p.curatorBlocked = false
	for _, d := range p.wantedDirs(p.want) {
		d.cleaned = p.cleaned[d.path]
		err := p.readDir(ctx, &d, watchRivals)
		if err == nil {
			dirs = append(dirs, d)
		}
		failure = cmp.Or(failure, err)
	}
	return dirs, failure
}

func (p *pass) readDir(ctx context.Context, d *directory, watchRivals bool) error {
	var (
		listing session.Node
		err     error
	)
	if watchRivals {
		listing, err = p.session.WatchChildren(ctx, d.path, p.watcher)
	} else {
		listing, err = p.session.Children(ctx, d.path)
	}
	// A root that we neither write nor may read counts as empty.
	if session.Inconclusive(err) || (errors.Is(err, session.ErrNoAuth) && d.prefix != "") {
		return err
	}
	d.missing = errors.Is(err, session.ErrNoNode)
	f := format.Named(d.format)
	if d.prefix != "" {
		switch err := f.CheckDir(ctx, p.session, d.path, listing.Children); {
		case errors.Is(err, format.ErrDubboApplication):
			p.curatorBlocked = true
			d.prefix = ""
		case err != nil:
			return err
		}
	}
	for _, child := range listing.Children {
		if !f.IsNodeFor(child, p.addr) {
			d.otherAddress = true
			continue
		}
		path := d.path + "/" + child
		node, err := p.session.Get(ctx, path)
		if errors.Is(err, session.ErrNoNode) {
			continue
		} else if err != nil {
			return err
		}
		ours := node.EphemeralOwner == p.session.ID()
		d.nodes = append(d.nodes, foundNode{
			path:      path,
			ours:      ours,
			asWanted:  ours && child == d.prefix+sequenceOf(child) && bytes.Equal(node.Data, d.spec.Data),
			exclusive: f.IsExclusive(child, node.Data),
		})
	}
	return nil
}
