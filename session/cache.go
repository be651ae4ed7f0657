package session

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// A DirCache or a NodeCache holds what ZooKeeper last said of one path. It reads only what an event
// calls for, and keeps its last good value when a read fails.
//
// A cache has no goroutine. Its owner refreshes its caches in the order that it needs, acts, and
// then waits for its Watcher, or for the pause that Recheck gives:
//
//	for {
//		w.Take()
//		err := cache.Refresh(ctx, Round{Session: s, Watcher: w})
//		...
//	}
//
// Events go to the cache that they concern, and the owner only learns that there was one. So what
// an event says, and how little has to be read for it, is known to this package alone.

// Round is one pass of an owner over its caches.
type Round struct {
	Session *Session
	// Watcher is signalled when a cache has something to read. If it is nil, each Refresh reads
	// anew and watches nothing.
	Watcher *Watcher
	// Periodic says that no event caused the round. The caches then look for a lost event.
	Periodic bool
}

// Recheck is how long a round can be trusted without an event. That is 30 to 60 s at the default
// session timeout, at random so that a fleet does not ask in step. After a problem it is the next
// pause of retry, because no event tells of a corrected ACL, or of the end of throttling.
func (r Round) Recheck(problem error, retry *Backoff) time.Duration {
	period := 3*r.Session.Timeout() + rand.N(3*r.Session.Timeout())
	if problem != nil {
		return min(period, retry.Next())
	}
	retry.Reset()
	return period
}

// subscription is the part that both caches share.
type subscription struct {
	// events gets this cache's events alone. It is nil while nothing is watched.
	events  *Watcher
	session *Session
	current bool
}

// take returns what has happened since the last call.
func (c *subscription) take(r Round) Changes {
	fresh := c.events == nil || c.events.owner != r.Watcher
	if fresh {
		c.Close()
		c.events = r.Watcher.newPart()
	}
	var changes Changes
	if c.events != nil {
		changes = c.events.Take()
	}
	changes.Everything = changes.Everything || fresh || c.session != r.Session
	changes.incomplete = changes.incomplete || fresh
	c.session = r.Session
	return changes
}

// Current reports whether the latest Refresh confirmed the value.
func (c *subscription) Current() bool { return c.current }

// Invalidate makes the next Refresh read again.
func (c *subscription) Invalidate() { c.current = false }

// Close ends the events. It is needed only for a cache that is dropped before its Watcher is closed.
func (c *subscription) Close() {
	if c.events != nil {
		c.events.Close()
	}
	c.events = nil
	c.current = false
}

// FirstError prefers an error that is worth retrying at once to any other.
func FirstError(errs ...error) error {
	if i := slices.IndexFunc(errs, Inconclusive); i >= 0 {
		return errs[i]
	}
	return cmp.Or(errs...)
}
