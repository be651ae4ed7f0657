package session

import (
	"context"
	"errors"
	"math/rand/v2"
	pathpkg "path"
	"time"
)

// spreadPerChild makes the callers of a large directory list it at different times after an outage.
const spreadPerChild = time.Millisecond

// list reads and watches the directory in the best way that the connection has.
func (d *DirCache[T]) list(ctx context.Context, s *Session) (Node, error) {
	if d.events == nil {
		return s.Children(ctx, d.Path)
	}
	if err := ValidatePath(d.Path); err != nil {
		return Node{}, err
	}
	conn, err := s.connection(ctx)
	if err != nil {
		return Node{}, err
	}
	if conn != d.conn {
		d.leaveConnection()
	}
	d.conn = conn
	node, err := d.listOrAwait(ctx, s)
	if conn.isClosed() {
		return Node{}, ErrInterrupted // the reply may be from the next server, which may be behind
	}
	return node, err
}

// listOrAwait waits for a missing directory through a one-time watch, which many can share.
func (d *DirCache[T]) listOrAwait(ctx context.Context, s *Session) (Node, error) {
	if d.IgnoreCreation {
		return d.listExisting(ctx, s)
	}
	// While it is awaited, a listing of the root would report it as new, and it would be listed twice.
	if d.Exists() {
		if node, err := d.listExisting(ctx, s); !errors.Is(err, ErrNoNode) {
			return node, err
		}
	}
	roots := s.client.roots
	// Wait before reading, or the creation could fall between the two.
	hasRoot := roots.await(d.Root, d.Path, d.events)
	if hasRoot && d.TrustsEmptyRoot && roots.isEmpty(d.Root) {
		d.closeQueue()
		return Node{}, ErrNoNode
	}
	for {
		node, missing := d.listExisting(ctx, s)
		if !errors.Is(missing, ErrNoNode) {
			roots.cancel(d.events)
			return node, missing
		}
		if !hasRoot {
			if _, err := s.WatchStat(ctx, d.Path, d.events); err != nil {
				return node, err
			}
			continue
		}
		if pathpkg.Dir(d.Path) == d.Root {
			return node, missing
		}
		exists, err := s.WatchParent(ctx, d.Path, d.events)
		if err != nil {
			return node, err
		}
		if !exists {
			roots.cancel(d.events) // the parent is there, and tells of the creation
			return node, missing
		}
	}
}

// listExisting watches nothing if it gives ErrNoNode.
func (d *DirCache[T]) listExisting(ctx context.Context, s *Session) (Node, error) {
	if d.conn.mode == PersistentWatches && (!d.IsRoot || d.IsFlat) {
		return whileThrottled(ctx, s, func() (Node, error) { return d.listWithPersistentWatch(ctx) })
	}
	if d.reconnected && d.Exists() {
		node, unchanged, err := d.confirm(ctx, nil)
		if unchanged {
			return node, d.conn.watchSince(ctx, d.Stat.Pzxid, []string{d.Path}, true, d.events)
		}
		if Inconclusive(err) {
			return Node{}, err
		}
	}
	return s.WatchExistingChildren(ctx, d.Path, d.events)
}

// listWithPersistentWatch adds the watch first, and its read then replaces the events so far.
func (d *DirCache[T]) listWithPersistentWatch(ctx context.Context) (node Node, err error) {
	if d.queue == nil {
		// Many directories are missing, and this saves adding and removing a watch for each.
		if !d.Exists() {
			if _, err := d.conn.read(ctx, opExists, d.Path, nil); err != nil {
				return Node{}, err
			}
		}
		d.queue = d.conn.follow(d.Path, d.events, d.HasData)
	}
	unchanged := false
	if d.reconnected && d.Exists() {
		node, unchanged, err = d.confirm(ctx, d.queue.restart)
	}
	if unchanged {
		err = d.conn.watchSince(ctx, d.Stat.Pzxid, []string{d.Path}, true, nil)
	} else if err == nil {
		node, err = d.conn.read(ctx, opChildren, d.Path, d.queue.restart)
	}
	switch watchErr := d.queue.awaitWatch(ctx); {
	case watchErr != nil:
		d.closeQueue()
		return Node{}, watchErr
	case errors.Is(err, ErrNoNode):
		d.closeQueue()
	default:
		d.conn.session.forget(d.events) // the one-time watches of an earlier connection, or for its creation
	}
	return node, err
}

// confirm saves the listing of a directory that has not changed during an outage. If it has, confirm
// pauses, because all its callers are about to list it.
func (d *DirCache[T]) confirm(ctx context.Context, inOrder func([]byte)) (node Node, unchanged bool, err error) {
	node, err = d.conn.read(ctx, opExists, d.Path, inOrder)
	if err != nil {
		return node, false, err
	}
	if !d.counted && sameListing(node.Stat, d.Stat) {
		node.Children = d.Names()
		return node, true, nil
	}
	if node.Aversion == d.Stat.Aversion { // otherwise it may be forbidden, and be asked for again and again
		s := d.conn.session
		s.sleep(ctx, rand.N(1+min(s.Timeout()/10, time.Duration(node.NumChildren)*spreadPerChild)))
	}
	return node, false, nil
}
