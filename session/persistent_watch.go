package session

import (
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	pathpkg "path"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
)

// The modes of addWatch, and the kind that removeWatches understands on every version.
const (
	modePersistent = 0
	modeRecursive  = 1
	anyWatch       = 3
)

// persistentWatch is one connection's watch on one directory, shared by the caches that follow it.
// Its fields are guarded by serverConn.mu.
//
// It is two watches on the server. The recursive one names each child that comes, goes or changes.
// But since 3.8.4 a server sends no event for a child that we may not read, and a Dubbo node's name
// is all that we need. So the other reports each change to the list, directly after the event with
// the name. If it comes alone, the directory is listed.
//
// Before 3.9 the recursive watch replaces that other one, and only a one-time watch on the list can
// stand beside it. So each listing sets one, and so does each pause in the changes.
//
// Missing directories, a NodeCache and roots without IsFlat use one-time watches. A recursive watch
// on a root would report every consumer, and reading a node sets its watch again at no cost.
type persistentWatch struct {
	queues map[*eventQueue]struct{}
	// added holds the two requests. It is guarded by serverConn.sending.
	added []*ownRequest
	// named says that the latest event named a child that came or went. It came after namedAt replies.
	named   bool
	namedAt uint64
	// quiet calls afterChanges when the changes pause.
	quiet *time.Timer
}

// follow gives w a queue of the events of a directory, until w or the queue is closed. A request that
// is sent afterwards finds the watch in place, unless the queue's awaitWatch gives an error.
func (c *serverConn) follow(path string, w *Watcher, withData bool) *eventQueue {
	q := &eventQueue{conn: c, path: path, serverPath: c.session.opts.Ensemble.onServer(path), watcher: w, withData: withData}
	w.queue.Store(q)
	c.sending.Lock()
	defer c.sending.Unlock()
	c.mu.Lock()
	watch := c.watches[q.serverPath]
	if watch == nil {
		watch = &persistentWatch{queues: map[*eventQueue]struct{}{}}
		c.watches[q.serverPath] = watch
	}
	watch.queues[q] = struct{}{}
	c.mu.Unlock()
	if watch.added == nil {
		for _, mode := range []uint32{modePersistent, modeRecursive} {
			watch.added = append(watch.added, c.start(opAddWatch, watchRequest(q.serverPath, mode), nil))
		}
		// Before 3.9 that ends a one-time watch on the list, so its owners must set it again.
		c.session.fire(watchKey{path, true}, nil, w)
	}
	q.added = watch.added
	return q
}

// removeQueue removes the watch with its last queue.
func (c *serverConn) removeQueue(q *eventQueue) {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.mu.Lock()
	watch := c.watches[q.serverPath]
	last := false
	if watch != nil {
		delete(watch.queues, q)
		last = len(watch.queues) == 0
	}
	if last {
		if watch.quiet != nil {
			watch.quiet.Stop()
		}
		delete(c.watches, q.serverPath)
	}
	c.mu.Unlock()
	if !last || c.isClosed() {
		return
	}
	c.start(opRemoveWatches, watchRequest(q.serverPath, anyWatch), nil)
	// That also ends the one-time watches on the path, so their owners must set them again.
	c.session.fire(watchKey{q.path, true}, nil, nil)
	c.session.fire(watchKey{q.path, false}, nil, nil)
}

// onEvent runs on the goroutine that reads the connection.
func (c *serverConn) onEvent(event zk.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if watch := c.watches[event.Path]; watch != nil {
		named := watch.named && watch.namedAt == c.replies.Load()
		if event.Type == zk.EventNodeDeleted || event.Type == zk.EventNodeChildrenChanged && !named {
			for q := range watch.queues {
				q.lose()
			}
		}
		watch.named = false
	}
	dir, name := pathpkg.Dir(event.Path), pathpkg.Base(event.Path)
	watch := c.watches[dir]
	if watch == nil || event.Type == zk.EventNodeChildrenChanged {
		return
	}
	watch.named, watch.namedAt = event.Type != zk.EventNodeDataChanged, c.replies.Load()
	for q := range watch.queues {
		if q.withData && event.Type != zk.EventNodeDeleted {
			q.watcher.Notify(q.path + "/" + name)
		}
		if watch.named {
			q.push(dirEvent{name: name, created: event.Type == zk.EventNodeCreated})
			q.watcher.wake()
		}
	}
	if watch.named {
		c.restartQuiet(watch, dir)
	}
}

// restartQuiet waits for 1 to 2 s at the default session timeout. The caller holds c.mu.
func (c *serverConn) restartQuiet(watch *persistentWatch, serverPath string) {
	pause := c.session.Timeout()/10 + rand.N(c.session.Timeout()/10+1)
	if watch.quiet != nil {
		watch.quiet.Reset(pause)
		return
	}
	watch.quiet = time.AfterFunc(pause, func() { c.afterChanges(watch, serverPath) })
}

// afterChanges watches the list again, and has the caches compare the directory's Stat with their
// events. That also gives them its Pzxid, without which they must list it after a reconnect.
func (c *serverConn) afterChanges(watch *persistentWatch, serverPath string) {
	ctx, path := c.session.ctx, c.session.opts.Ensemble.offServer(serverPath)
	if c.watchSince(ctx, math.MaxInt64, []string{path}, true, nil) != nil || c.queueStat(ctx, serverPath) != nil {
		return // the next connection, or the periodic comparison, does the same
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for q := range watch.queues {
		q.watcher.wake()
	}
}

// queueStat puts a directory's Stat into its queues, at its place among the events.
func (c *serverConn) queueStat(ctx context.Context, serverPath string) error {
	_, err := c.ask(ctx, opExists, readRequest(serverPath, false), func(body []byte) {
		stat, _ := decodeStat(body) // a zero Stat matches no directory
		c.mu.Lock()
		defer c.mu.Unlock()
		if watch := c.watches[serverPath]; watch != nil {
			for q := range watch.queues {
				q.push(dirEvent{stat: &stat})
			}
		}
	})
	return err
}

// sparePersistentWatches takes out of a request the one-time watches on the data of paths that have a
// persistent one. Before 3.9 they would replace it, and it gives their events anyway. The server keeps
// watches on children apart, so those stay. The caller holds c.sending.
func (c *serverConn) sparePersistentWatches(frame []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.watches) == 0 || len(frame) < requestHeaderLen {
		return frame
	}
	isPersistent := func(path string) bool { return c.watches[path] != nil }
	xid, body := binary.BigEndian.Uint32(frame[requestXidOffset:]), frame[requestHeaderLen:]
	switch op := int32(binary.BigEndian.Uint32(frame[requestOpOffset:])); op {
	case opExists, opGetData:
		if path, _, err := cutString(body); err == nil && isPersistent(path) {
			return requestFrame(xid, op, readRequest(path, false))
		}
	case opSetWatches:
		// A zxid, and the paths of the watches on data, on creation and on children.
		kept, rest := slices.Clone(body[:8]), body[8:]
		for range 2 {
			var paths []string
			paths, rest, _ = cutStrings(rest) // the library has written them
			kept = appendStrings(kept, slices.DeleteFunc(paths, isPersistent))
		}
		return requestFrame(xid, op, append(kept, rest...))
	}
	return frame
}
