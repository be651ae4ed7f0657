package session

import (
	"context"
	"slices"
)

// maxQueuedEvents bounds the memory of a cache whose owner is busy. It then lists again.
const maxQueuedEvents = 1024

// eventQueue holds the changes to a directory that one cache has yet to apply.
//
// The events of one transaction arrive one by one, and none says that it is the last. But a server
// answers no request while it applies a transaction. So an event is settled, which means that the
// rest of its transaction has arrived in all queues, once any reply has followed it.
type eventQueue struct {
	conn             *serverConn
	path, serverPath string
	watcher          *Watcher
	withData         bool
	// added holds the requests for the watch.
	added []*ownRequest

	// Guarded by conn.mu.
	events []dirEvent
	// lost says that the events no longer tell all that has happened.
	lost bool
}

// dirEvent is a child that came or went, or else the directory's Stat at that point.
type dirEvent struct {
	name    string
	created bool
	stat    *Stat
	// replies counts those that the connection had before the event.
	replies uint64
}

func (e dirEvent) isChange() bool { return e.stat == nil }

func (q *eventQueue) awaitWatch(ctx context.Context) error {
	for _, request := range q.added {
		if err := q.conn.wait(ctx, request); err != nil {
			return err
		}
	}
	return nil
}

func (q *eventQueue) close() {
	q.watcher.queue.CompareAndSwap(q, nil)
	q.conn.removeQueue(q)
}

// push needs conn.mu.
func (q *eventQueue) push(event dirEvent) {
	if len(q.events) == maxQueuedEvents {
		q.lose()
	}
	if !q.lost {
		event.replies = q.conn.replies.Load()
		q.events = append(q.events, event)
	}
}

// lose needs conn.mu.
func (q *eventQueue) lose() {
	q.events, q.lost = nil, true
	q.watcher.wake()
}

// restart is the inOrder of a read that replaces all events before it.
func (q *eventQueue) restart([]byte) {
	q.conn.mu.Lock()
	defer q.conn.mu.Unlock()
	q.events, q.lost = nil, false
}

// take removes the settled events, and reports whether others are left. It also takes an event that
// is not settled, if that is the only change and isAlone accepts it. isAlone may be nil.
func (q *eventQueue) take(isAlone func(name string, created bool) bool) (events []dirEvent, more, lost bool) {
	q.conn.mu.Lock()
	defer q.conn.mu.Unlock()
	replies := q.conn.replies.Load()
	end := slices.IndexFunc(q.events, func(e dirEvent) bool { return e.isChange() && e.replies == replies })
	onlyChange := end == len(q.events)-1 && end == slices.IndexFunc(q.events, dirEvent.isChange)
	if end < 0 || onlyChange && isAlone != nil && isAlone(q.events[end].name, q.events[end].created) {
		end = len(q.events)
	}
	events = slices.Clone(q.events[:end])
	q.events = slices.Delete(q.events, 0, end)
	return events, len(q.events) > 0, q.lost
}

func (q *eventQueue) hasChanges() bool {
	q.conn.mu.Lock()
	defer q.conn.mu.Unlock()
	return q.lost || slices.ContainsFunc(q.events, dirEvent.isChange)
}
