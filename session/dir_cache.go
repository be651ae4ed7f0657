package session

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
)

// DirCache follows the children of one node. A missing node has none. It belongs to one goroutine.
type DirCache[T any] struct {
	// Path is empty for a directory that cannot exist, such as one under a root that is off.
	Path string
	// Parse is called once for each new child. If it is nil, the values are zero.
	Parse func(name string) T
	// Removed, if not nil, is called for each child that goes.
	Removed func(child T)
	// IsAlone, if not nil, reports whether a child's coming or going may be shown before the rest of
	// its transaction. That saves a request. It must not block.
	IsAlone func(name string, created bool) bool
	// HasData says that the owner calls RefreshData.
	HasData bool

	// Root, if not empty, is the parent or grandparent that a cache with IsRoot follows on the same
	// Client. That cache then tells of this directory's creation. See roots for the reason.
	Root   string
	IsRoot bool
	// IsFlat lets a root have a persistent watch, which reports every node below it.
	IsFlat bool
	// TrustsEmptyRoot saves the request while Root is known to be empty. The directory may then
	// be seen a moment later than the nodes that were created after it.
	TrustsEmptyRoot bool
	// IgnoreCreation sets no watch on a missing directory. Each Refresh then asks for it.
	IgnoreCreation bool

	// Children is as the last good listing, and the events since, left it.
	Children map[string]T
	// Stat is of the same moment, but its Pzxid may be older. It is zero for a missing directory.
	Stat Stat

	subscription
	// conn is the connection on which the directory is watched, for the Watcher listedFor.
	conn      *serverConn
	listedFor *Watcher
	// queue is nil unless there is a persistent watch.
	queue *eventQueue
	// counted says that events have changed Stat, so its Pzxid is not known.
	counted bool

	// unread holds the children whose data is new, has changed, or is not watched. read holds the
	// others, whose data is watched on dataConn.
	unread   map[string]struct{}
	read     map[string]dataVersion
	dataConn *serverConn

	// reconnected says that the connection has changed since the last listing.
	reconnected bool
	rolledBack  bool
}

// Exists reports whether the last good listing found the directory.
func (d *DirCache[T]) Exists() bool { return d.Stat != Stat{} }

// Names lists the children, in no order.
func (d *DirCache[T]) Names() []string { return slices.Collect(maps.Keys(d.Children)) }

// TakeRolledBack reports whether, since the last call, a listing has been older than the one
// before it, as from a restored ensemble.
func (d *DirCache[T]) TakeRolledBack() bool {
	rolledBack := d.rolledBack
	d.rolledBack = false
	return rolledBack
}

// Close ends the events, and forgets the children. A later Refresh starts anew.
func (d *DirCache[T]) Close() {
	d.subscription.Close()
	for name := range d.Children {
		d.remove(name)
	}
	d.Children, d.unread, d.read, d.Stat = nil, nil, nil, Stat{}
	d.conn, d.queue = nil, nil
}

// Refresh brings the children up to date, and lists the directory only if it must. It leaves them
// as ZooKeeper had them between two transactions, also after an error.
func (d *DirCache[T]) Refresh(ctx context.Context, r Round) error {
	if d.Path == "" {
		return nil
	}
	d.apply(d.take(r))
	if d.conn == nil || d.conn.isClosed() || d.conn.session != r.Session || d.events != d.listedFor {
		d.leaveConnection()
	}
	switch {
	case d.current && d.queue != nil:
		d.followEvents(ctx, r.Periodic)
	case d.current && r.Periodic:
		d.current = d.isUnchanged(ctx, r.Session)
	}
	if d.current {
		return nil
	}
	node, err := d.list(ctx, r.Session)
	missing := errors.Is(err, ErrNoNode)
	d.current = err == nil || missing && !d.IgnoreCreation
	if err != nil && !missing {
		if d.IsRoot && d.events != nil && errors.Is(err, ErrNoAuth) {
			r.Session.client.roots.forbid(d.Path)
		}
		return err
	}
	d.replace(node)
	if d.IsRoot && d.events != nil {
		r.Session.client.roots.listed(d.Path, node.Children)
	}
	return nil
}

// leaveConnection keeps what the last connection has told.
func (d *DirCache[T]) leaveConnection() {
	if d.queue != nil && d.current {
		events, _, _ := d.queue.take(nil)
		d.applyEvents(events)
	}
	d.closeQueue()
	d.conn, d.listedFor = nil, d.events
	d.current, d.reconnected = false, true
}

// apply takes in the events that carry only a path. One for a child's data names the child. That of
// a child watch does not, so it calls for a listing.
func (d *DirCache[T]) apply(changes Changes) {
	if changes.incomplete {
		d.current = false
		d.markAllUnread()
	}
	for changed := range changes.Paths {
		if name, isChild := strings.CutPrefix(changed, d.Path+"/"); isChild {
			d.markUnread(name)
		} else if changed == d.Path || !d.Exists() { // a missing directory also watches its parent
			d.current = false
		}
	}
}

// isUnchanged finds a lost event at a fraction of a listing's cost.
func (d *DirCache[T]) isUnchanged(ctx context.Context, s *Session) bool {
	node, err := s.Stat(ctx, d.Path)
	return (err == nil || errors.Is(err, ErrNoNode)) && node.Stat == d.Stat
}

// replace turns a listing into the additions and removals that it stands for.
func (d *DirCache[T]) replace(listing Node) {
	if listing.Czxid == d.Stat.Czxid {
		d.rolledBack = d.rolledBack || listing.Pzxid < d.Stat.Pzxid || listing.Cversion < d.Stat.Cversion
	} else {
		// A directory that goes while we watch was deleted. One that is gone or
		// different after a reconnect may never have existed in this history.
		d.rolledBack = d.rolledBack || d.reconnected && d.Exists()
		d.markAllUnread()
	}
	d.Stat = listing.Stat
	d.reconnected, d.counted = false, false

	listed := make(map[string]bool, len(listing.Children))
	for _, name := range listing.Children {
		listed[name] = true
		d.add(name)
	}
	for name := range d.Children {
		if !listed[name] {
			d.remove(name)
		}
	}
}

func (d *DirCache[T]) add(name string) {
	if _, known := d.Children[name]; known {
		return
	}
	var value T
	if d.Parse != nil {
		value = d.Parse(name)
	}
	if d.Children == nil {
		d.Children = map[string]T{}
	}
	d.Children[name] = value
	d.markUnread(name)
}

func (d *DirCache[T]) remove(name string) {
	if child, known := d.Children[name]; known && d.Removed != nil {
		d.Removed(child)
	}
	delete(d.Children, name)
	delete(d.unread, name)
	delete(d.read, name)
}
