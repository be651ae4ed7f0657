package session

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// Watcher tells one goroutine when to read again. It is signalled when a node
// that was read through it changes, and whenever the Client's state does, since
// an event can be lost across a reconnect. Signals coalesce and never block.
//
// A watch lasts until its first event. Reading again through the Watcher is what
// arms it again, so the loop is: read, act, wait on C.
type Watcher struct {
	// C receives when there is something to Take.
	C <-chan struct{}

	client *Client
	signal chan struct{}

	// owner is set for the part of a Watcher that takes one cache's events. parts is guarded by client.mu.
	owner *Watcher
	parts map[*Watcher]struct{}

	// queue is set for a part whose cache has a persistent watch.
	queue atomic.Pointer[eventQueue]

	mu      sync.Mutex
	changes Changes
}

// Changes says what a Watcher was signalled for.
type Changes struct {
	// Everything is set when the connection changed, so that any node may have.
	Everything bool
	Paths      map[string]bool
	// incomplete says that Paths lacks some of the events that came.
	incomplete bool
}

// Has reports whether path needs to be read again.
func (c Changes) Has(path string) bool { return c.Everything || c.Paths[path] }

// NewWatcher returns a Watcher, which the caller must Close.
func (c *Client) NewWatcher() *Watcher {
	signal := make(chan struct{}, 1)
	w := &Watcher{C: signal, client: c, signal: signal}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchers[w] = struct{}{}
	return w
}

// NewWatcher is the NewWatcher of the session's Client.
func (s *Session) NewWatcher() *Watcher { return s.client.NewWatcher() }

// newPart returns a Watcher that keeps changes of its own, and signals w. It is nil if w is.
func (w *Watcher) newPart() *Watcher {
	if w == nil {
		return nil
	}
	part := &Watcher{client: w.client, signal: w.signal, owner: w}
	w.client.mu.Lock()
	defer w.client.mu.Unlock()
	if w.parts == nil {
		w.parts = map[*Watcher]struct{}{}
	}
	w.parts[part] = struct{}{}
	return part
}

// Close ends the signals, also those for the caches that were refreshed through w.
func (w *Watcher) Close() {
	c := w.client
	c.mu.Lock()
	delete(c.watchers, w)
	if w.owner != nil {
		delete(w.owner.parts, w)
	}
	closed := append(slices.Collect(maps.Keys(w.parts)), w)
	s := c.current
	c.mu.Unlock()
	for _, watcher := range closed {
		c.roots.cancel(watcher)
		if queue := watcher.queue.Load(); queue != nil {
			queue.close()
		}
		if s != nil {
			s.forget(watcher)
		}
	}
}

// Take returns and clears what has changed, and any signal that is waiting. A
// caller that reads everything each time has no need of it.
func (w *Watcher) Take() Changes {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-w.C: // nil for a part, which must leave the signal to its owner
	default:
	}
	changes := w.changes
	w.changes = Changes{}
	return changes
}

// takePath is Take for the event of one node.
func (w *Watcher) takePath(path string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	changed := w.changes.Paths[path] || w.changes.incomplete
	delete(w.changes.Paths, path)
	return changed
}

// maxChangedPaths bounds the memory of a Watcher whose owner never calls Take.
const maxChangedPaths = 1024

// Notify signals w as if the node at path had changed.
func (w *Watcher) Notify(path string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.changes.incomplete || len(w.changes.Paths) >= maxChangedPaths:
		w.changes = Changes{Everything: true, incomplete: true}
	case w.changes.Paths == nil:
		w.changes.Paths = map[string]bool{path: true}
	default:
		w.changes.Paths[path] = true
	}
	w.wake()
}

// reset reports that any node may have changed. The caller holds client.mu.
func (w *Watcher) reset() {
	for part := range w.parts {
		part.reset()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.changes.Everything = true
	w.wake()
}

func (w *Watcher) wake() {
	select {
	case w.signal <- struct{}{}:
	default:
	}
}
