package session

import (
	"context"
	"encoding/binary"
	"errors"
	pathpkg "path"
	"slices"

	"github.com/go-zookeeper/zk"
)

type watchKey struct {
	path     string
	children bool
}

// watch is one watch on the server, shared by all who wait for it. The library
// cannot remove a watch and keeps a channel for each time that one is asked for,
// so a watch that is already armed is not asked for again.
type watch struct {
	watchers map[*Watcher]struct{}
	armed    bool
	zxid     int64 // of the last change when it was armed; 0 for a missing node
}

// WatchChildren is Children, and signals w at the next change to the list. If it
// gives ErrNoNode, w is signalled when the node is created.
func (s *Session) WatchChildren(ctx context.Context, path string, w *Watcher) (Node, error) {
	for {
		node, err := s.WatchExistingChildren(ctx, path, w)
		if !errors.Is(err, ErrNoNode) {
			return node, err
		}
		if _, err := s.WatchStat(ctx, path, w); err != nil {
			return Node{}, err
		}
	}
}

// WatchExistingChildren is WatchChildren, but watches nothing if it gives ErrNoNode.
func (s *Session) WatchExistingChildren(ctx context.Context, path string, w *Watcher) (Node, error) {
	return s.watched(ctx, watchKey{path, true}, w, false, s.Children, func(path string) (Node, error) {
		children, stat, _, err := s.conn.ChildrenW(path)
		return newNode(stat, nil, children, err)
	})
}

// WatchParent reports whether a node exists, and signals w at the next change to
// its parent's children. Use it to wait for a name that may never be created: a
// watch on the missing node itself would stay on the server until the session
// ends. That kind is used only if the parent may not be listed. ErrNoNode means
// that the parent is missing, and then nothing is watched.
func (s *Session) WatchParent(ctx context.Context, path string, w *Watcher) (exists bool, err error) {
	parent, err := s.WatchExistingChildren(ctx, pathpkg.Dir(path), w)
	if !errors.Is(err, ErrNoAuth) {
		return slices.Contains(parent.Children, pathpkg.Base(path)), err
	}
	_, err = s.WatchStat(ctx, path, w)
	if errors.Is(err, ErrNoNode) {
		return false, nil
	}
	return err == nil, err
}

// WatchData is Get, and signals w when the node changes or goes. If it gives
// ErrNoNode nothing is watched, which suits names that never come back.
func (s *Session) WatchData(ctx context.Context, path string, w *Watcher) (Node, error) {
	return s.watched(ctx, watchKey{path: path}, w, false, s.Get, func(path string) (Node, error) {
		data, stat, _, err := s.conn.GetW(path)
		return newNode(stat, data, nil, err)
	})
}

// WatchStat is Stat, and signals w when the node is created, changes or goes.
func (s *Session) WatchStat(ctx context.Context, path string, w *Watcher) (Node, error) {
	return s.watched(ctx, watchKey{path: path}, w, true, s.Stat, func(path string) (Node, error) {
		exists, stat, _, err := s.conn.ExistsW(path)
		return existing(exists, stat, err)
	})
}

// watched reads a node and leaves w waiting on it. read makes the plain request
// and arm the watching one, which holds for a missing node if armsMissing. With a nil w
// it only reads, so that one piece of code can read both once and continually.
func (s *Session) watched(ctx context.Context, key watchKey, w *Watcher, armsMissing bool,
	read func(context.Context, string) (Node, error), arm func(string) (Node, error),
) (Node, error) {
	if w == nil {
		return read(ctx, key.path)
	}
	// Join first: the event can arrive before the reply has been handed to us.
	shared, before := s.join(key, w)
	if before.armed {
		node, err := read(ctx, key.path)
		if (err != nil && !errors.Is(err, ErrNoNode)) || key.zxid(node) == before.zxid {
			return node, err
		}
		// The node has changed, so the watch has fired or its event was lost.
		s.fire(key, shared, w)
		shared, _ = s.join(key, w)
	}
	node, err := call(ctx, s, "watch", key.path, arm)

	s.watchMu.Lock()
	defer s.watchMu.Unlock()
	switch {
	case err == nil, armsMissing && errors.Is(err, ErrNoNode):
		shared.armed, shared.zxid = true, key.zxid(node)
	case !shared.armed:
		s.leave(shared, w)
		if len(shared.watchers) == 0 && s.watches[key] == shared {
			delete(s.watches, key)
		}
	}
	return node, err
}

// maxSetWatches keeps a request for many watches well below the library's own, of 128 KiB.
const maxSetWatches = 64 << 10

// watchSince sets one-time watches on the data or the children of nodes, and reads nothing. For a
// node that has changed after zxid, the event comes before watchSince returns. w may be nil.
func (c *serverConn) watchSince(ctx context.Context, zxid int64, paths []string, children bool, w *Watcher) error {
	for len(paths) > 0 {
		var batch []string
		for size := 0; len(paths) > 0 && size < maxSetWatches; paths = paths[1:] {
			if w != nil {
				c.session.join(watchKey{paths[0], children}, w)
			}
			batch = append(batch, c.session.opts.Ensemble.onServer(paths[0]))
			size += 4 + len(batch[len(batch)-1])
		}
		onData, onChildren := batch, []string(nil)
		if children {
			onData, onChildren = nil, batch
		}
		body := binary.BigEndian.AppendUint64(nil, uint64(zxid))
		body = appendStrings(appendStrings(appendStrings(body, onData), nil), onChildren)
		if _, err := c.ask(ctx, opSetWatches, body, nil); err != nil {
			return err
		}
	}
	return nil
}

func (k watchKey) zxid(node Node) int64 {
	if k.children {
		return node.Pzxid
	}
	return node.Mzxid
}

// join adds w to the watch for key, and returns it with a copy of its state.
func (s *Session) join(key watchKey, w *Watcher) (*watch, watch) {
	s.watchMu.Lock()
	defer s.watchMu.Unlock()
	shared := s.watches[key]
	if shared == nil {
		shared = &watch{watchers: map[*Watcher]struct{}{}}
		s.watches[key] = shared
	}
	shared.watchers[w] = struct{}{}
	if s.joined[w] == nil {
		s.joined[w] = map[*watch]struct{}{}
	}
	s.joined[w][shared] = struct{}{}
	return shared, *shared
}

// leave undoes join. The caller holds watchMu.
func (s *Session) leave(shared *watch, w *Watcher) {
	delete(shared.watchers, w)
	delete(s.joined[w], shared)
	if len(s.joined[w]) == 0 {
		delete(s.joined, w)
	}
}

func (s *Session) forget(w *Watcher) {
	s.watchMu.Lock()
	defer s.watchMu.Unlock()
	for shared := range s.joined[w] {
		s.leave(shared, w)
	}
}

// fire ends the watch for key and signals its watchers, all but except. If only
// is not nil, a watch that has replaced it is left alone.
func (s *Session) fire(key watchKey, only *watch, except *Watcher) {
	s.watchMu.Lock()
	defer s.watchMu.Unlock()
	shared := s.watches[key]
	if shared == nil || (only != nil && shared != only) {
		return
	}
	delete(s.watches, key)
	for w := range shared.watchers {
		s.leave(shared, w)
		if w != except {
			w.Notify(key.path)
		}
	}
}

func (s *Session) onWatchEvent(event zk.Event) {
	s.client.mu.Lock()
	socket := s.socket
	s.client.mu.Unlock()
	if event.Type != zk.EventNotWatching {
		socket.onEvent(event)
	}
	path := s.opts.Ensemble.offServer(event.Path)
	switch event.Type {
	case zk.EventNodeChildrenChanged:
		s.fire(watchKey{path, true}, nil, nil)
	case zk.EventNodeDeleted:
		s.fire(watchKey{path, true}, nil, nil)
		s.fire(watchKey{path, false}, nil, nil)
	case zk.EventNodeCreated, zk.EventNodeDataChanged:
		s.fire(watchKey{path, false}, nil, nil)
	default:
	}
}
