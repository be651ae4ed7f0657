package registrar

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// pass is the outcome of one comparison of ZooKeeper with the desired state.
type pass struct {
	session  *session.Session
	want     *registry.Registration // the desired registration, after operators' rules
	cause    registry.Cause         // of the wanted mark; empty for none
	role     Role                   // why want has been dropped
	external bool
	marks    markChange
	own      []string // paths of our nodes
	err      error
	// cleaned holds the directories in which this session has already removed the nodes of
	// others, which it does once. Two live sidecars would otherwise delete each other's for ever.
	cleaned map[string]bool
	// deletedOther: this pass removed another session's node. conflict: it left one.
	deletedOther, conflict bool
	// curatorBlocked says that the Curator node is left out; see ErrDubboApplication.
	curatorBlocked bool
	// notAlone says that we are the primary, and another instance is listed; see ErrNotExclusive.
	notAlone bool
	// deleted says that this pass removed a node, or may have.
	deleted bool
	// periodic says that only the timer started the next pass.
	periodic bool
}

// nodeDir is a directory in which the service may be listed.
type nodeDir struct {
	format format.NodeFormat
	dir    string
	addr   registry.Address
	// prefix and spec describe the wanted node. The prefix is empty if none is.
	prefix string
	spec   session.Spec
	// takesOver says that the wanted node is to take the place of a predecessor's.
	takesOver bool
	// obsolete holds the paths of the nodes that a pass is to delete.
	obsolete []string
}

// nodeDirs includes the formats that are not wanted, which may hold old nodes.
func (r *Registrar) nodeDirs(want *registry.Registration) (dirs []nodeDir) {
	for _, format := range format.NodeFormats() {
		name := format.Name()
		nd := nodeDir{format: format, dir: format.Dir(r.layout, r.name), addr: r.addr}
		if nd.dir == "" {
			continue
		}
		if want != nil && slices.Contains(want.Service.Formats, name) {
			nd.takesOver = r.succeeds && name == registry.FormatDubbo
			marked := *want
			marked.Service.ByApplication = r.mirror != nil && r.mirror.Serves(want.Service)
			if !want.Service.Exclusive {
				// Without this, no caller holds the instance or keeps it as a last resort.
				marked.Service.Marks = r.marks.id
			}
			nd.prefix, nd.spec = format.Node(marked, r.addr)
		}
		dirs = append(dirs, nd)
	}
	return dirs
}

func (r *Registrar) reconcile(ctx context.Context, s *session.Session, w *session.Watcher, desired *desired, last pass) pass {
	p := pass{session: s, cleaned: last.cleaned, external: desired.external}
	if last.session != s {
		p.cleaned = map[string]bool{}
	}
	ruled, err := r.overrides.apply(ctx, s, w, desired.registration)
	if p.err = err; err != nil && (desired.cause == "" || session.Transient(err)) {
		return p // otherwise an unread rule would keep a failed service listed
	}
	p.want, p.cause = wanted(desired, ruled, r.overrides.override)
	if last.periodic && last.session == s && p.cause == last.cause && reflect.DeepEqual(p.want, last.want) &&
		last.unchanged(ctx, w) && r.marks.unchanged(ctx, w, p.cause != "") {
		p.own = last.own
		return p
	}
	// A create whose reply was lost may be on its way through another server.
	if p.err = s.Sync(ctx); p.err != nil {
		return p
	}
	if _, p.err = r.marks.prepare(ctx, s, w); p.err != nil {
		return p
	}
	claims := p.want != nil && (p.want.Service.Exclusive || p.external)
	if claims {
		if p.err = r.claim(ctx, w, &p); p.err != nil {
			return p
		}
	}
	if p.role == RoleStandby {
		p.cause = registry.CauseStandby
	}
	if p.marks, p.err = r.marks.plan(ctx, p.cause, r.markData(p.cause, desired.service, ruled)); p.err != nil {
		return p
	}
	if p.role != "" {
		p.want = nil
	} else if claims {
		p.err = r.marks.apply(ctx, w, p.marks)
		return p
	}
	// Everything is created before anything is deleted, so a change leaves no gap.
	var ensured []nodeDir
	for _, nd := range r.nodeDirs(p.want) {
		var err error
		if nd.obsolete, err = p.ensureNode(ctx, w, nd, &r.marks); err == nil {
			ensured = append(ensured, nd)
		}
		p.err = cmp.Or(p.err, err)
	}
	if p.cause != "" || len(p.own) > 0 {
		if err := p.changeMarks(ctx, w, &r.marks, ensured); err != nil {
			p.err = err
			return p
		}
	}
	mayEmpty := p.err == nil || p.want == nil
	for _, nd := range ensured {
		if nd.prefix != "" || mayEmpty {
			p.deleteObsolete(ctx, nd)
		}
	}
	return p
}

// wanted gives the registration and the mark that follow from the desired state, where
// ruled is its registration after operators' rules.
func wanted(desired *desired, ruled *registry.Registration, override AppliedRule) (*registry.Registration, registry.Cause) {
	switch {
	case desired.cause == registry.CauseFailed && override.Disabled, desired.cause == "" && len(ruled.Service.Formats) == 0:
		return nil, registry.CauseDisabled
	case desired.cause == "" && ruled.Service.Exclusive && override.Disabled:
		return nil, registry.CauseDisabled // a disabled node would keep the standbys out
	case desired.cause != "":
		return nil, desired.cause
	case desired.external:
		return ruled, registry.CauseVouching
	default:
		return ruled, ""
	}
}

// markData is what our mark is to hold. last is the service's last registration, if any.
func (r *Registrar) markData(cause registry.Cause, service registry.Service, last *registry.Registration) (data registry.MarkData) {
	for _, nd := range r.nodeDirs(last) {
		// Callers take their last resort from Listed.
		if data.Dirs = append(data.Dirs, nd.dir); nd.prefix != "" && cause == registry.CauseFailed && !last.Service.Exclusive {
			data.Listed = append(data.Listed, nd.dir)
		}
	}
	data.Instance, _ = format.InstanceOf(*cmp.Or(last, &registry.Registration{Service: service}), r.addr) // we wrote it
	return data
}

// changeMarks writes a new mark in one transaction with the deletion of the obsolete
// nodes, and takes those from dirs. If ZooKeeper refuses that, the mark comes first.
func (p *pass) changeMarks(ctx context.Context, w *session.Watcher, marks *markWriter, dirs []nodeDir) error {
	var deletions []session.Op
	for _, nd := range dirs {
		for _, node := range nd.obsolete {
			deletions = append(deletions, session.DeleteOp(node, session.AnyVersion))
		}
	}
	if p.cause != "" {
		_, done, err := marks.applyWith(ctx, &p.marks, deletions...)
		if p.deleted = len(deletions) > 0 && (done || err != nil); err != nil {
			return err
		}
		for i := range dirs {
			if done {
				dirs[i].obsolete = nil
			}
		}
	}
	return marks.apply(ctx, w, p.marks)
}

// deleteObsolete deletes a directory's obsolete nodes.
func (p *pass) deleteObsolete(ctx context.Context, nd nodeDir) {
	var failure error
	for _, node := range nd.obsolete {
		if err := p.session.Delete(ctx, node, session.AnyVersion); !errors.Is(err, session.ErrNoNode) {
			p.deleted, failure = p.deleted || err == nil || session.Transient(err), cmp.Or(failure, err)
		}
	}
	if p.err = cmp.Or(p.err, failure); failure == nil {
		p.cleaned[nd.dir] = true
	}
}

// keepUndeleted completes own after a pass that failed part-way. Of the nodes that
// we had before, each counts until ZooKeeper says that it has gone.
func (p *pass) keepUndeleted(ctx context.Context, before []string) {
	if p.err == nil {
		return
	}
	for _, node := range before {
		if slices.Contains(p.own, node) {
			continue
		}
		if !session.Transient(p.err) {
			if _, err := p.session.Stat(ctx, node); errors.Is(err, session.ErrNoNode) {
				continue
			}
		}
		p.own = append(p.own, node)
	}
}

// unchanged reports whether all is as the pass left it, without the cost of a listing.
func (p pass) unchanged(ctx context.Context, w *session.Watcher) bool {
	return p.err == nil && !p.deletedOther && !p.conflict && !p.notAlone && !p.curatorBlocked && !slices.ContainsFunc(p.own, func(node string) bool {
		_, err := p.session.WatchData(ctx, node, w)
		return err != nil
	})
}

// ensureNode makes sure that a directory has the wanted node, and returns those to delete.
func (p *pass) ensureNode(ctx context.Context, w *session.Watcher, nd nodeDir, marks *markWriter) (obsolete []string, err error) {
	s := p.session
	dir, err := s.Children(ctx, nd.dir)
	// A root that we neither write nor may read is skipped.
	if err != nil && !errors.Is(err, session.ErrNoNode) && (nd.prefix != "" || !errors.Is(err, session.ErrNoAuth)) {
		return nil, err
	}
	if nd.prefix != "" {
		switch err := nd.format.CheckDir(ctx, s, nd.dir, dir.Children); {
		case errors.Is(err, format.ErrDubboApplication):
			p.curatorBlocked, nd.prefix = true, ""
		case err != nil:
			return nil, err
		}
	}
	var kept string
	for _, child := range dir.Children {
		if !nd.format.IsNodeFor(child, nd.addr) {
			continue
		}
		path := nd.dir + "/" + child
		node, err := s.Get(ctx, path)
		switch {
		case errors.Is(err, session.ErrNoNode):
		case err != nil:
			return nil, err
		case node.EphemeralOwner != s.ID() && p.external: // another sidecar vouches for it
		case node.EphemeralOwner != s.ID() && p.cleaned[nd.dir]:
			p.conflict = true
		case node.EphemeralOwner != s.ID() && nd.takesOver && nd.prefix != "" && kept == "":
			if kept, err = p.takeOver(ctx, nd, path); session.Transient(err) {
				return nil, err
			} else if err != nil {
				kept, obsolete = "", append(obsolete, path)
			}
		case node.EphemeralOwner != s.ID():
			p.deletedOther, obsolete = true, append(obsolete, path)
		case kept == "" && child[:len(child)-10] == nd.prefix && bytes.Equal(node.Data, nd.spec.Data):
			kept = path
		default:
			obsolete = append(obsolete, path)
		}
	}
	if nd.prefix == "" {
		return obsolete, nil
	}
	if kept == "" {
		nd.spec.Kind, nd.spec.Sequential = session.Ephemeral, true
		if kept, err = p.createNode(ctx, nd, marks); err != nil {
			return nil, err
		}
	}
	if _, err := s.WatchData(ctx, kept, w); err != nil {
		return nil, err
	}
	p.own = append(p.own, kept)
	return obsolete, nil
}

// createNode deletes the obsolete marks in the same transaction, unless ZooKeeper refuses
// that, as it does while the directory is missing.
func (p *pass) createNode(ctx context.Context, nd nodeDir, marks *markWriter) (string, error) {
	path, withoutParents := nd.dir+"/"+nd.prefix, nd.spec
	withoutParents.Parents = 0
	if created, done, err := marks.applyWith(ctx, &p.marks, session.CreateOp(path, withoutParents)); done || err != nil {
		return created, err
	}
	return p.session.Create(ctx, path, nd.spec)
}
