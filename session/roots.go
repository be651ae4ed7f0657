package session

import (
	pathpkg "path"
	"strings"
	"sync"
)

// roots tells caches when a root gains the child that they miss.
//
// A watch on a missing node stays on the server until the session ends, because the client
// library cannot remove it. A program that follows many services over time would pile those up.
// So a missing node is awaited through the one watch on its root. Every other watch is on a node
// that exists, and ends when that is deleted.
type roots struct {
	mu sync.Mutex
	// waiting gives the Watchers that wait for a root's child, each with the path that it misses.
	waiting map[string]map[*Watcher]string
	// awaited is the reverse: the child for which each Watcher waits.
	awaited map[*Watcher]string
	// forbidden holds the roots that may not be listed, and so tell of nothing.
	forbidden map[string]bool
	// empty holds the roots whose latest listing had no child.
	empty map[string]bool
}

func newRoots() *roots {
	return &roots{waiting: map[string]map[*Watcher]string{}, awaited: map[*Watcher]string{}, forbidden: map[string]bool{}, empty: map[string]bool{}}
}

// await has w signalled when the root lists the child that is path or its parent. It reports false
// if there is no root that could do so.
func (r *roots) await(root, path string, w *Watcher) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if root == "" || r.forbidden[root] {
		return false
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(path, root+"/"), "/")
	child := root + "/" + name
	if r.waiting[child] == nil {
		r.waiting[child] = map[*Watcher]string{}
	}
	r.waiting[child][w] = path
	r.awaited[w] = child
	return true
}

// cancel undoes await.
func (r *roots) cancel(w *Watcher) {
	r.mu.Lock()
	defer r.mu.Unlock()
	child := r.awaited[w]
	delete(r.awaited, w)
	delete(r.waiting[child], w)
	if len(r.waiting[child]) == 0 {
		delete(r.waiting, child)
	}
}

func (r *roots) isEmpty(root string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.empty[root]
}

// listed signals those who wait for one of a root's children.
func (r *roots) listed(root string, children []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.forbidden, root)
	r.empty[root] = len(children) == 0
	for _, name := range children {
		r.notify(root + "/" + name)
	}
}

// forbid has all who wait on a root read again, and watch for themselves.
func (r *roots) forbid(root string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forbidden[root] = true
	delete(r.empty, root)
	for child := range r.waiting {
		if pathpkg.Dir(child) == root {
			r.notify(child)
		}
	}
}

func (r *roots) notify(child string) {
	for w, path := range r.waiting[child] {
		w.Notify(path)
		delete(r.awaited, w)
	}
	delete(r.waiting, child)
}
