package registry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/session"
)

// pass is the outcome of one comparison of ZooKeeper with the wish.
type pass struct {
	session *session.Session
	want    *Registration // the wish, after operators' rules
	own     []string      // paths of our nodes
	err     error
	// swept holds the directories in which this session has had its one turn at removing
	// the nodes of others. Two live sidecars would otherwise delete each other's for ever.
	swept map[string]bool
	// evicted: this pass removed another session's node. conflict: it left one.
	evicted, conflict bool
	// heldBack says that the Curator node is left out; see ErrDubboApplication.
	heldBack bool
	// deleted says that this pass removed a node, or may have.
	deleted bool
	// routine says that only the clock asks for the next pass.
	routine bool
}

// shelf is a directory in which the service may be listed.
type shelf struct {
	dir string
	// hasAddress reports whether a child is a sequential node for our address.
	hasAddress func(child string) bool
	// prefix and spec describe the wanted node. The prefix is empty if none is.
	prefix string
	spec   session.Spec
	// curator says that Dubbo 3 may keep an application in the directory.
	curator bool
	// surplus holds the paths of the nodes that a pass is to delete.
	surplus []string
}

func (r *Registrar) shelves(want *Registration) []shelf {
	wants := func(f Format) bool { return want != nil && slices.Contains(want.Service.Formats, f) }
	var shelves []shelf
	if r.roots.Dubbo != "" {
		address := url.QueryEscape("://" + r.addr.String() + "/")
		sh := shelf{dir: r.roots.Providers(r.name), hasAddress: func(child string) bool {
			if !strings.Contains(child, address) {
				return false
			}
			in, err := ParseProvider(child)
			return err == nil && in.Sequenced && in.HostPort() == r.addr.String()
		}}
		if wants(FormatDubbo) {
			// Dubbo's consumers never make a directory twice, so it must stay.
			sh.prefix, sh.spec.Parents = want.Service.providerPrefix(r.addr, want.Started), session.Persistent
		}
		shelves = append(shelves, sh)
	}
	if r.roots.Curator != "" {
		address, _ := Service{Name: r.name}.curatorNode(r.addr, time.Time{})
		sh := shelf{dir: r.roots.CuratorDir(r.name), curator: true, hasAddress: func(child string) bool {
			return strings.HasPrefix(child, address) && len(child) == len(address)+10
		}}
		if wants(FormatCurator) {
			sh.prefix, sh.spec.Data = want.Service.curatorNode(r.addr, want.Started)
			sh.spec.Parents = session.Container
		}
		shelves = append(shelves, sh)
	}
	return shelves
}

func (r *Registrar) reconcile(ctx context.Context, s *session.Session, w *session.Watcher, wish *wish, last pass) pass {
	p := pass{session: s, swept: last.swept}
	if last.session != s {
		p.swept = map[string]bool{}
	}
	if p.want, p.err = r.governor.govern(ctx, s, w, wish.registration); p.err != nil {
		return p
	}
	if last.routine && last.session == s && reflect.DeepEqual(p.want, last.want) && last.intact(ctx, w) {
		p.own = last.own
		return p
	}
	// A create whose reply was lost may be on its way through another server.
	if p.err = s.Sync(ctx); p.err != nil {
		return p
	}
	// Everything is created before anything is deleted, so a change leaves no gap.
	var stocked []shelf
	for _, sh := range r.shelves(p.want) {
		var err error
		if sh.surplus, err = p.stock(ctx, w, sh); err == nil {
			stocked = append(stocked, sh)
		}
		p.err = cmp.Or(p.err, err)
	}
	mayEmpty := p.err == nil || p.want == nil
	for _, sh := range stocked {
		if sh.prefix != "" || mayEmpty {
			p.clear(ctx, sh)
		}
	}
	return p
}

// clear deletes a shelf's surplus.
func (p *pass) clear(ctx context.Context, sh shelf) {
	var failure error
	for _, node := range sh.surplus {
		if err := p.session.Delete(ctx, node, session.AnyVersion); !errors.Is(err, session.ErrNoNode) {
			p.deleted, failure = p.deleted || err == nil || session.Transient(err), cmp.Or(failure, err)
		}
	}
	if p.err = cmp.Or(p.err, failure); failure == nil {
		p.swept[sh.dir] = true
	}
}

// keepSurvivors completes own after a pass that failed part-way. Of the nodes that
// we had before, each counts until ZooKeeper says that it has gone.
func (p *pass) keepSurvivors(ctx context.Context, before []string) {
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

// intact reports whether all is as the pass left it, without the cost of a listing.
func (p pass) intact(ctx context.Context, w *session.Watcher) bool {
	return p.err == nil && !p.evicted && !p.conflict && !p.heldBack && !slices.ContainsFunc(p.own, func(node string) bool {
		_, err := p.session.WatchData(ctx, node, w)
		return err != nil
	})
}

// stock makes sure that a shelf has the wanted node, and returns those to delete.
func (p *pass) stock(ctx context.Context, w *session.Watcher, sh shelf) (surplus []string, err error) {
	s := p.session
	dir, err := s.Children(ctx, sh.dir)
	// A root that we neither write nor may read is no concern of ours.
	if err != nil && !errors.Is(err, session.ErrNoNode) && (sh.prefix != "" || !errors.Is(err, session.ErrNoAuth)) {
		return nil, err
	}
	if sh.curator && sh.prefix != "" {
		if p.heldBack, err = holdsDubboApplication(ctx, s, sh.dir, dir.Children); err != nil {
			return nil, err
		}
		if p.heldBack {
			sh.prefix = ""
		}
	}
	var kept string
	for _, child := range dir.Children {
		if !sh.hasAddress(child) {
			continue
		}
		path := sh.dir + "/" + child
		node, err := s.Get(ctx, path)
		switch {
		case errors.Is(err, session.ErrNoNode):
		case err != nil:
			return nil, err
		case node.EphemeralOwner != s.ID() && p.swept[sh.dir]:
			p.conflict = true
		case node.EphemeralOwner != s.ID():
			p.evicted, surplus = true, append(surplus, path)
		case kept == "" && child[:len(child)-10] == sh.prefix && bytes.Equal(node.Data, sh.spec.Data):
			kept = path
		default:
			surplus = append(surplus, path)
		}
	}
	if sh.prefix == "" {
		return surplus, nil
	}
	if kept == "" {
		sh.spec.Kind, sh.spec.Sequential = session.Ephemeral, true
		if kept, err = s.Create(ctx, sh.dir+"/"+sh.prefix, sh.spec); err != nil {
			return nil, err
		}
	}
	if _, err := s.WatchData(ctx, kept, w); err != nil {
		return nil, err
	}
	p.own = append(p.own, kept)
	return surplus, nil
}
