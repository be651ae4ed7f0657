package session

import (
	"context"
	"errors"
	"maps"
	pathpkg "path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// ReadsAtOnce bounds the children of one directory that are read side by side. It is also how
// many a periodic round reads again, picked at random.
const ReadsAtOnce = 32

// DirCache follows the children of one node. A missing node has none. It belongs to one goroutine.
type DirCache[T any] struct {
	// Path is empty for a directory that cannot exist, such as one under a root that is off.
	Path string
	// Parse is called once for each new child. If it is nil, the values are zero.
	Parse func(name string) T
	// HasData says that the owner calls RefreshData.
	HasData bool

	// Root, if not empty, is the parent or grandparent that a cache with IsRoot follows on the same
	// Client. That cache then tells of this directory's creation. See roots for the reason.
	Root   string
	IsRoot bool
	// TrustsEmptyRoot saves the request while Root is known to be empty. The directory may then
	// be seen a moment later than the nodes that were created after it.
	TrustsEmptyRoot bool
	// IgnoreCreation sets no watch on a missing directory. Each Refresh then asks for it.
	IgnoreCreation bool

	// Children is as the last good listing left it.
	Children map[string]T
	// Stat is of that listing. It is zero for a missing directory.
	Stat Stat

	subscription
	// unread holds the children whose data is new, has changed, or is not watched.
	unread map[string]struct{}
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
	d.Children, d.unread, d.Stat = nil, nil, Stat{}
}

// Refresh lists the directory if there is reason to. After an error the children stay as they were.
func (d *DirCache[T]) Refresh(ctx context.Context, r Round) error {
	if d.Path == "" {
		return nil
	}
	d.apply(d.take(r))
	if d.current && (!r.Periodic || d.isUnchanged(ctx, r.Session)) {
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

// apply takes in events. One for a child's data names the child. One for the list does not, so
// it calls for a listing.
func (d *DirCache[T]) apply(changes Changes) {
	if changes.Everything {
		d.current, d.reconnected = false, true
		for name := range d.Children {
			d.markUnread(name)
		}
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

func (d *DirCache[T]) list(ctx context.Context, s *Session) (Node, error) {
	if d.IgnoreCreation || d.events == nil {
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

// replace turns a listing into the additions and removals that it stands for.
func (d *DirCache[T]) replace(listing Node) {
	if listing.Czxid == d.Stat.Czxid {
		d.rolledBack = d.rolledBack || listing.Pzxid < d.Stat.Pzxid || listing.Cversion < d.Stat.Cversion
	} else {
		// A directory that goes while we watch was deleted. One that is gone or
		// different after a reconnect may never have existed in this history.
		d.rolledBack = d.rolledBack || d.reconnected && d.Exists()
	}
	d.Stat = listing.Stat
	d.reconnected = false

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
	delete(d.Children, name)
	delete(d.unread, name)
}

func (d *DirCache[T]) markUnread(name string) {
	if _, known := d.Children[name]; !known || !d.HasData {
		return
	}
	if d.unread == nil {
		d.unread = map[string]struct{}{}
	}
	d.unread[name] = struct{}{}
}

// RefreshData comes after Refresh. It reads and watches the data of each child that is new or has
// changed, and hands that to use, with ErrNoNode or ErrNoAuth if there is none. use is called from
// several goroutines at once. A child that skip accepts is left for a later call; skip may be nil.
// The error is one that is worth retrying.
func (d *DirCache[T]) RefreshData(ctx context.Context, r Round, skip func(name string) bool, use func(child T, node Node, err error)) error {
	if r.Periodic {
		d.markSampleUnread()
	}
	var due []string
	for name := range d.unread {
		if skip == nil || !skip(name) {
			due = append(due, name)
		}
	}
	errs := make([]error, len(due))
	var reads errgroup.Group
	reads.SetLimit(ReadsAtOnce)
	for i, name := range due {
		reads.Go(func() error {
			node, err := r.Session.WatchData(ctx, d.Path+"/"+name, d.events)
			errs[i] = err
			if Inconclusive(err) {
				return err
			}
			use(d.Children[name], node, err)
			return nil
		})
	}
	failure := reads.Wait()
	for i, name := range due {
		if errs[i] == nil {
			delete(d.unread, name)
		}
	}
	return failure
}

func (d *DirCache[T]) markSampleUnread() {
	left := ReadsAtOnce
	for name := range d.Children {
		if left == 0 {
			return
		}
		left--
		d.markUnread(name)
	}
}
