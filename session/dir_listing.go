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
	if conn.mode == PersistentWatches && (!d.IsRoot || d.IsFlat) {
		node, err := d.listWithPersistentWatch(ctx)
		if !errors.Is(err, ErrNoNode) {
			return node, err
		}
		// The watch on its parent or root, which many share, tells when it is created.
		d.closeQueue()
		if d.IgnoreCreation {
			return node, err
		}
	} else if d.reconnected && d.Exists() {
		node, unchanged, err := d.confirm(ctx, nil)
		if unchanged {
			return node, conn.watchSince(ctx, d.Stat.Pzxid, []string{d.Path}, true, d.events)
		}
		if Inconclusive(err) {
			return Node{}, err
		}
	}
	node, err := d.listWithChildWatch(ctx, s)
	if conn.isClosed() {
		return Node{}, ErrInterrupted // the reply may be from the next server, which may be behind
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

func (d *DirCache[T]) listWithPersistentWatch(ctx context.Context) (Node, error) {
	s := d.conn.session
	if d.queue == nil {
		if err := d.checkExists(ctx); err != nil {
			return Node{}, err
		}
		queue, err := d.conn.follow(ctx, d.Path, d.events, d.HasData)
		if err != nil {
			return Node{}, err
		}
		d.queue = queue
		s.forget(d.events)
		s.client.roots.cancel(d.events)
	}
	if d.reconnected && d.Exists() {
		if node, unchanged, err := d.confirm(ctx, d.queue.restart); unchanged || err != nil {
			return node, err
		}
	}
	return d.conn.read(ctx, opChildren, d.Path, d.queue.restart)
}

// checkExists saves adding and removing a watch for each of the many directories that are missing.
func (d *DirCache[T]) checkExists(ctx context.Context) error {
	if d.Exists() {
		return nil
	}
	if d.TrustsEmptyRoot && d.conn.session.client.roots.isEmpty(d.Root) {
		return ErrNoNode
	}
	_, err := d.conn.read(ctx, opExists, d.Path, nil)
	return err
}

func (d *DirCache[T]) listWithChildWatch(ctx context.Context, s *Session) (Node, error) {
	if d.IgnoreCreation {
		return s.WatchExistingChildren(ctx, d.Path, d.events)
	}
	roots := s.client.roots
	// Wait before reading, or the creation could fall between the two.
	if !roots.await(d.Root, d.Path, d.events) {
		return s.WatchChildren(ctx, d.Path, d.events)
	}
	if d.TrustsEmptyRoot && roots.isEmpty(d.Root) {
		return Node{}, ErrNoNode
	}
	for {
		node, missing := s.WatchExistingChildren(ctx, d.Path, d.events)
		if !errors.Is(missing, ErrNoNode) {
			roots.cancel(d.events)
			return node, missing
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
