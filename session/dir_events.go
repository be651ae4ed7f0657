package session

import (
	"context"
	"errors"
)

// followEvents applies whole transactions from the queue. If that is not enough, the cache is no
// longer current.
func (d *DirCache[T]) followEvents(ctx context.Context, compare bool) {
	events, more, lost := d.queue.take(d.IsAlone)
	if !lost && (more || compare) {
		// The reply settles the events. It also shows one that was lost.
		err := d.conn.queueStat(ctx, d.queue.serverPath)
		var later []dirEvent
		later, _, lost = d.queue.take(nil)
		events, lost = append(events, later...), lost || err != nil
	}
	applied := d.applyEvents(events)
	d.current = applied && !lost
}

// applyEvents changes nothing, and reports false, if a Stat among the events contradicts them. As in
// a listing, a child that went and came back keeps its value.
func (d *DirCache[T]) applyEvents(events []dirEvent) bool {
	stat, counted := d.Stat, d.counted
	present := map[string]bool{}
	for _, event := range events {
		if !event.isChange() {
			stat.Pzxid = event.stat.Pzxid
			if !sameListing(stat, *event.stat) {
				return false
			}
			stat, counted = *event.stat, false
			continue
		}
		was, changed := present[event.name]
		if !changed {
			_, was = d.Children[event.name]
		}
		if was == event.created {
			continue // a one-time watch that is restored repeats an event
		}
		present[event.name], counted = event.created, true
		stat.Cversion++
		if event.created {
			stat.NumChildren++
		} else {
			stat.NumChildren--
		}
	}
	d.Stat, d.counted = stat, counted
	for name, exists := range present {
		if exists {
			d.add(name)
		} else {
			d.remove(name)
		}
	}
	if d.IsRoot && len(present) > 0 {
		d.conn.session.client.roots.listed(d.Path, d.Names())
	}
	return true
}

// sameListing reports whether a directory has the same children and ACL at both times. The time of
// its creation tells it from one that got the same zxids in a wiped ensemble.
func sameListing(a, b Stat) bool {
	return a.Czxid == b.Czxid && a.Ctime == b.Ctime && a.Pzxid == b.Pzxid &&
		a.Cversion == b.Cversion && a.NumChildren == b.NumChildren && a.Aversion == b.Aversion
}

// HasEvents reports whether a persistent watch has told of a change that Refresh has yet to apply.
func (d *DirCache[T]) HasEvents() bool { return d.queue != nil && d.current && d.queue.hasChanges() }

// MayHaveChanged reports whether Children may be older than what the session has read since.
func (d *DirCache[T]) MayHaveChanged(ctx context.Context, s *Session) bool {
	if d.queue != nil {
		return !d.current || d.conn.isClosed() || d.HasEvents()
	}
	node, err := s.Stat(ctx, d.Path)
	return (err != nil && !errors.Is(err, ErrNoNode)) || node.Pzxid != d.Stat.Pzxid
}

func (d *DirCache[T]) closeQueue() {
	if d.queue != nil {
		d.queue.close()
		d.dataConn = nil // the watch was also on the children's data
	}
	d.queue = nil
}
