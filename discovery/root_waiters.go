package discovery

import (
	"context"
	"errors"
	"path"
	"strings"
	"sync"

	"github.com/zksidecar/zksidecar/session"
)

// rootWaiters tells serviceWatchers when a root gains the child that they miss.
//
// A watch on a missing node stays on the server until the session ends, because
// the client library cannot remove it. So a service's missing directory is awaited
// through the Tracker's one watch on the root. Every other watch of a service is
// on a node that exists, and ends when the service is deleted.
type rootWaiters struct {
	mu sync.Mutex
	// waiting holds Watchers by the root's child and the directory that they miss.
	waiting map[string]map[string]*session.Watcher
	// forbidden holds the roots that may not be listed, and so signal nobody.
	forbidden map[string]bool
	// empty holds the roots whose latest listing had no child.
	empty map[string]bool
}

func newRootWaiters() *rootWaiters {
	return &rootWaiters{waiting: map[string]map[string]*session.Watcher{}, forbidden: map[string]bool{}, empty: map[string]bool{}}
}

// watch lists one of a service's directories, and signals w when that changes or,
// if it gives ErrNoNode, when it may have been created. top is the child of a root
// that is dir or its parent.
func (r *rootWaiters) watch(ctx context.Context, s *session.Session, w *session.Watcher, dir, top string) (session.Node, error) {
	// Register before reading, or the creation could fall between the two.
	if !r.add(top, dir, w) {
		return s.WatchChildren(ctx, dir, w)
	}
	for {
		node, err := s.WatchExistingChildren(ctx, dir, w)
		if !errors.Is(err, session.ErrNoNode) {
			r.remove(top, dir)
			return node, err
		}
		if dir == top {
			return node, err
		}
		exists, parentErr := s.WatchParent(ctx, dir, w)
		if parentErr != nil {
			return node, parentErr
		}
		if !exists {
			r.remove(top, dir)
			return node, err
		}
	}
}

// watchData reads a child of a root, and signals w when that changes or, if it gives
// ErrNoNode, when it has been created.
func (r *rootWaiters) watchData(ctx context.Context, s *session.Session, w *session.Watcher, child string) (session.Node, error) {
	if !r.add(child, child, w) {
		if node, err := s.WatchStat(ctx, child, w); err != nil {
			return node, err
		}
	}
	node, err := s.WatchData(ctx, child, w)
	if !errors.Is(err, session.ErrNoNode) {
		r.remove(child, child)
	}
	return node, err
}

// awaitInEmptyRoot reports whether a child's root is known to be empty, which needs no request.
// If so, w is signalled when the child has been created.
func (r *rootWaiters) awaitInEmptyRoot(child string, w *session.Watcher) (empty bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if empty = r.empty[path.Dir(child)]; empty {
		r.wait(child, child, w)
	}
	return empty
}

func (r *rootWaiters) add(top, dir string, w *session.Watcher) (added bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.forbidden[path.Dir(top)] {
		return false
	}
	r.wait(top, dir, w)
	return true
}

func (r *rootWaiters) wait(top, dir string, w *session.Watcher) {
	if r.waiting[top] == nil {
		r.waiting[top] = map[string]*session.Watcher{}
	}
	r.waiting[top][dir] = w
}

func (r *rootWaiters) remove(top, dir string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.waiting[top], dir); len(r.waiting[top]) == 0 {
		delete(r.waiting, top)
	}
}

// listed signals those who wait for one of a root's children.
func (r *rootWaiters) listed(root string, children []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.forbidden, root)
	r.empty[root] = len(children) == 0
	prefix := strings.TrimSuffix(root, "/") + "/"
	for _, child := range children {
		r.notify(prefix + child)
	}
}

// forbid has all who wait on a root read again, and watch for themselves.
func (r *rootWaiters) forbid(root string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forbidden[root], r.empty[root] = true, false
	for top := range r.waiting {
		if path.Dir(top) == root {
			r.notify(top)
		}
	}
}

func (r *rootWaiters) notify(top string) {
	for dir, w := range r.waiting[top] {
		w.Notify(dir)
	}
	delete(r.waiting, top)
}
