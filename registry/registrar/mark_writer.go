package registrar

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// markWriter keeps the mark of one address. Marks only add to what callers know, so
// no error but that of the connection stops a registration or a removal.
type markWriter struct {
	dir  string
	addr registry.Address
	log  *slog.Logger

	// session is the one that the next three fields were found in.
	session *session.Session
	// tested is the MarksID of the directory when our right to write was last tested.
	tested string
	// id is tested if we may write marks, and otherwise empty.
	id string
	// cleaned says that the marks of other sessions have been removed. That is done
	// once, as for provider nodes.
	cleaned bool

	own    string // the path of our mark, if there is one
	warned bool
}

// markChange is what a pass has yet to do to the marks.
type markChange struct {
	create   string // the path of a new mark, less its digits; empty for none
	spec     session.Spec
	obsolete []string
}

func (c markChange) ops() (ops []session.Op) {
	if c.create != "" {
		ops = append(ops, session.CreateOp(c.create, c.spec))
	}
	for _, path := range c.obsolete {
		ops = append(ops, session.DeleteOp(path, session.AnyVersion))
	}
	return ops
}

// prepare makes the directory and finds out whether we may write in it. changed
// says that id is not what it was.
func (m *markWriter) prepare(ctx context.Context, s *session.Session, w *session.Watcher) (changed bool, err error) {
	before := m.id
	if s != m.session {
		m.session, m.tested, m.id, m.cleaned, m.own = s, "", "", false, ""
	}
	dir, err := s.WatchData(ctx, m.dir, w)
	if errors.Is(err, session.ErrNoNode) {
		// The directory is persistent, since callers count the marks that it has ever had.
		// Its data keeps a sweep from taking it, from whatever chroot.
		_, err = s.Create(ctx, m.dir, session.Spec{Kind: session.Persistent, Parents: session.Persistent, Data: []byte(`{"version":1}`)})
		if err == nil || errors.Is(err, session.ErrNodeExists) {
			dir, err = s.WatchData(ctx, m.dir, w)
		}
	}
	if id := registry.MarksID(dir.Stat); err == nil && id != m.tested {
		switch err = m.testWrite(ctx); {
		case err == nil:
			m.tested, m.id = id, id
		case errors.Is(err, session.ErrNoAuth):
			m.tested, m.id = id, ""
		}
	} else if err != nil && !session.Inconclusive(err) {
		m.tested, m.id = "", ""
	}
	return m.id != before, m.tolerate(ctx, err)
}

// testWrite creates and deletes a mark in a transaction whose last step always fails,
// so ZooKeeper applies its ACLs and writes nothing.
func (m *markWriter) testWrite(ctx context.Context) error {
	path := m.dir + "/" + registry.Mark{Addr: m.addr, Cause: registry.CauseStarting}.Prefix()
	_, err := m.session.Multi(ctx, session.CreateOp(path, session.Spec{Kind: session.Ephemeral}),
		session.DeleteOp(path, session.AnyVersion), session.CheckOp(m.dir, math.MaxInt32))
	if errors.Is(err, session.ErrBadVersion) {
		return nil
	}
	return err
}

// tolerate passes on an error of the connection, and logs the first of any other kind.
func (m *markWriter) tolerate(ctx context.Context, err error) error {
	if err == nil || session.Transient(err) || ctx.Err() != nil {
		return err
	}
	if !m.warned {
		m.warned = true
		m.log.Warn("cannot write marks, so callers will not use this instance as a last resort", "cause", err)
	}
	return nil
}

// plan compares the marks of our address with the wanted one. An empty cause wants none.
func (m *markWriter) plan(ctx context.Context, cause registry.Cause, data registry.MarkData) (markChange, error) {
	if m.own = ""; m.id == "" {
		return markChange{}, nil
	}
	dir, err := m.session.Children(ctx, m.dir)
	if err != nil {
		return markChange{}, m.tolerate(ctx, err)
	}
	var change markChange
	for _, child := range dir.Children {
		mark, err := registry.ParseMark(child)
		if err != nil || mark.Addr != m.addr {
			continue
		}
		path := m.dir + "/" + child
		node, err := m.session.Get(ctx, path)
		if session.Transient(err) {
			return markChange{}, err
		}
		found, _ := mark.Parse(node.Data) // one that cannot be read has no Dirs
		switch ours := node.EphemeralOwner == m.session.ID(); {
		case ours && mark.Cause == cause && m.own == "":
			m.own = path
		case ours, !m.cleaned && slices.ContainsFunc(found.Dirs, func(dir string) bool { return slices.Contains(data.Dirs, dir) }):
			change.obsolete = append(change.obsolete, path)
		}
	}
	if cause != "" && m.own == "" {
		encoded, _ := json.Marshal(data) // strings and numbers cannot fail
		change.create = m.dir + "/" + registry.Mark{Addr: m.addr, Cause: cause}.Prefix()
		change.spec = session.Spec{Kind: session.Ephemeral, Sequential: true, Data: encoded}
	}
	return change, nil
}

// applyWith makes the change in one transaction with others, and returns the path of
// the last node that this created. If done is false and there is no error, ZooKeeper
// refused some step, and the caller takes them one by one.
func (m *markWriter) applyWith(ctx context.Context, change *markChange, others ...session.Op) (last string, done bool, err error) {
	ops := change.ops()
	if len(ops) == 0 {
		return "", false, nil
	}
	created, err := m.session.MultiCreate(ctx, append(ops, others...))
	if session.Transient(err) {
		return "", false, err
	} else if err != nil {
		return "", false, ctx.Err()
	}
	if change.create != "" {
		m.own = created[0]
	}
	if *change = (markChange{}); len(created) > 0 {
		last = created[len(created)-1]
	}
	return last, true, nil
}

// apply makes what is left of the change step by step, and watches our mark.
func (m *markWriter) apply(ctx context.Context, w *session.Watcher, change markChange) (err error) {
	if change.create != "" {
		m.own, err = m.session.Create(ctx, change.create, change.spec)
	}
	for _, path := range change.obsolete {
		if failure := m.session.Delete(ctx, path, session.AnyVersion); !errors.Is(failure, session.ErrNoNode) {
			err = errors.Join(err, failure)
		}
	}
	if m.cleaned = m.cleaned || (err == nil && m.id != ""); err == nil && m.own != "" {
		_, err = m.session.WatchData(ctx, m.own, w)
	}
	return m.tolerate(ctx, err)
}

// unchanged reports whether the directory and our mark are as the last pass left them.
func (m *markWriter) unchanged(ctx context.Context, w *session.Watcher, wanted bool) bool {
	if changed, err := m.prepare(ctx, m.session, w); changed || err != nil {
		return false
	}
	if !wanted || m.id == "" {
		return true
	}
	_, err := m.session.WatchData(ctx, m.own, w)
	return err == nil
}

// remove deletes the mark of a service that a reload has dropped, which would otherwise
// stay for as long as the session. It is called after ctx has ended.
func (m *markWriter) remove(ctx context.Context) {
	if m.own == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = m.session.Delete(ctx, m.own, session.AnyVersion) // if this fails it goes with the session
}
