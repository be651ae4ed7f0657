package registrar

import (
	"cmp"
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

	// data is what a new mark is to hold. It is nil while the marks cannot be read or written.
	data []byte
	own  string // the path of our mark, if there is one
	// outdated is the path of a mark of ours that has another detail than data.
	outdated string
	warned   bool
}

// prepare makes the directory and finds out whether we may write in it. changed
// says that id is not what it was.
func (m *markWriter) prepare(ctx context.Context, s *session.Session, w *session.Watcher) (changed bool, err error) {
	before := m.id
	if s != m.session {
		*m = markWriter{dir: m.dir, addr: m.addr, log: m.log, warned: m.warned, session: s}
	}
	dir, err := s.WatchData(ctx, m.dir, w)
	if errors.Is(err, session.ErrNoNode) {
		// The directory is persistent, since callers count the marks that it has ever had.
		// Its data keeps a sweep from taking it, from whatever chroot.
		err = createPersistent(ctx, s, m.dir, `{"version":1}`)
		if err == nil {
			dir, err = s.WatchData(ctx, m.dir, w)
		}
	}
	if id := registry.MarksID(dir.Stat); err == nil && id != m.tested {
		err = m.testWrite(ctx)
		switch {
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
	path := m.prefix(registry.CauseStarting)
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

// read returns the marks of our address, and notes the data for a new one.
func (m *markWriter) read(ctx context.Context, data registry.MarkData) (found []foundMark, err error) {
	m.data, m.outdated = nil, ""
	if m.id == "" {
		return nil, nil
	}
	dir, err := m.session.Children(ctx, m.dir)
	if err != nil {
		return nil, m.tolerate(ctx, err)
	}
	for _, child := range dir.Children {
		mark, err := registry.ParseMark(child)
		if err != nil || mark.Addr != m.addr {
			continue
		}
		path := m.dir + "/" + child
		node, err := m.session.Get(ctx, path)
		if session.Transient(err) {
			return nil, err
		}
		theirs, _ := mark.Parse(node.Data) // one that cannot be read has no Dirs
		sharesDir := slices.ContainsFunc(theirs.Dirs, func(dir string) bool { return slices.Contains(data.Dirs, dir) })
		// A sidecar that took us for dead does not write that mark again.
		replaceable := sharesDir && (!m.cleaned || mark.Cause == registry.CauseReplaced)
		ours := node.EphemeralOwner == m.session.ID()
		if ours && theirs.Detail != data.Detail {
			m.outdated = path
		}
		found = append(found, foundMark{path: path, cause: mark.Cause, ours: ours, replaceable: replaceable})
	}
	m.data, _ = json.Marshal(data) // strings and numbers cannot fail
	return found, nil
}

// prefix is the path of a mark, less its digits.
func (m *markWriter) prefix(cause registry.Cause) string {
	return m.dir + "/" + registry.Mark{Addr: m.addr, Cause: cause}.Prefix()
}

func (m *markWriter) spec() session.Spec {
	return session.Spec{Kind: session.Ephemeral, Sequential: true, Data: m.data}
}

func (m *markWriter) ops(change markChange) (ops []session.Op) {
	if change.create != "" && m.data != nil {
		ops = append(ops, session.CreateOp(m.prefix(change.create), m.spec()))
	}
	return append(ops, deleteOps(change.obsolete...)...)
}

// applyWith makes the change in one transaction with others, and returns the nodes that this
// created. If done is false and there is no error, there is no change or ZooKeeper refused
// some step, and the caller takes its own steps separately.
func (m *markWriter) applyWith(ctx context.Context, change *markChange, others []session.Op) (created []string, done bool, err error) {
	ops := m.ops(*change)
	if len(ops) == 0 {
		return nil, false, nil
	}
	created, err = m.session.MultiCreate(ctx, append(ops, others...))
	if session.Transient(err) {
		return nil, false, err
	} else if err != nil {
		return nil, false, ctx.Err()
	}
	m.own = cmp.Or(nodeIn(m.dir, created), m.own)
	*change = markChange{}
	return created, true, nil
}

// apply makes what is left of the change step by step, and watches our mark.
func (m *markWriter) apply(ctx context.Context, w *session.Watcher, change markChange) (err error) {
	if change.create != "" && m.data != nil {
		m.own, err = m.session.Create(ctx, m.prefix(change.create), m.spec())
	}
	if m.own != "" && m.own == m.outdated {
		// Under an ACL that forbids this, the mark keeps its first detail.
		if _, failure := m.session.Set(ctx, m.own, m.data, session.AnyVersion); session.Transient(failure) {
			return failure
		}
	}
	for _, path := range change.obsolete {
		if failure := m.session.Delete(ctx, path, session.AnyVersion); !errors.Is(failure, session.ErrNoNode) {
			err = errors.Join(err, failure)
		}
	}
	m.cleaned = m.cleaned || (err == nil && m.id != "")
	if err == nil && m.own != "" {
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
