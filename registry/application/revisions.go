package application

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// retryFetch is the longest pause after a failed fetch. Dubbo's consumers wait as long.
const retryFetch = 10 * time.Second

type revisionKey struct{ application, revision string }

// Cache lets the Readers of an application's interfaces fetch each revision once. It keeps
// a revision for as long as a Reader does. The zero Cache is ready to use.
type Cache struct {
	mu        sync.Mutex
	revisions map[revisionKey]weak.Pointer[revision]
}

type revision struct {
	metadata atomic.Pointer[format.Metadata]
	// failure is why the latest fetch failed.
	failure atomic.Pointer[error]

	// turn holds a value during a fetch, and so guards the rest.
	turn    chan struct{}
	retry   session.Backoff
	retryAt time.Time
}

// wantedRevision is a Reader's interest in a revision.
type wantedRevision struct {
	*revision
	fetching atomic.Bool
}

func (c *Cache) get(key revisionKey) *revision {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.revisions[key].Value(); known != nil {
		return known
	}
	if c.revisions == nil {
		c.revisions = map[revisionKey]weak.Pointer[revision]{}
	}
	maps.DeleteFunc(c.revisions, func(_ revisionKey, r weak.Pointer[revision]) bool { return r.Value() == nil })
	added := &revision{turn: make(chan struct{}, 1), retry: session.Backoff{Limit: retryFetch}}
	c.revisions[key] = weak.Make(added)
	return added
}

// fetchMissing starts a fetch for each wanted revision that has neither metadata nor a fetch.
func (r *Reader) fetchMissing(ctx context.Context, s *session.Session, w *session.Watcher, wanted map[revisionKey][]*process) {
	revisions := make(map[revisionKey]*wantedRevision, len(wanted))
	for key, processes := range wanted {
		rev := r.revisions[key]
		if rev == nil {
			rev = &wantedRevision{revision: r.cache.get(key)}
		}
		revisions[key] = rev
		if rev.metadata.Load() != nil || rev.fetching.Swap(true) {
			continue
		}
		// Any process of a revision can answer, and some may be down.
		node := processes[rand.N(len(processes))].node
		r.fetches.Go(func() {
			rev.load(ctx, key, func() (*format.Metadata, error) { return fetch(ctx, s, r.layout, key, node) })
			rev.fetching.Store(false)
			if w != nil {
				w.Notify(r.layout.Revision(key.application, key.revision))
			}
		})
	}
	r.revisions = revisions
}

// resolve gives their instances to the processes whose metadata has come.
func (r *Reader) resolve(wanted map[revisionKey][]*process) (pending bool, problem error) {
	for key, processes := range wanted {
		switch metadata, failure := r.revisions[key].metadata.Load(), r.revisions[key].failure.Load(); {
		case metadata != nil:
			for _, p := range processes {
				r.setInstances(p, p.node.Instances(metadata, r.service), r.revisions[key].revision)
			}
		case failure == nil:
			pending = true
		case problem == nil || (*failure).Error() < problem.Error(): // the same one each time
			problem = *failure
		}
	}
	return pending, problem
}

// load tries once to get the metadata, unless another Reader's try ends first.
func (r *revision) load(ctx context.Context, key revisionKey, fetch func() (*format.Metadata, error)) {
	before := r.failure.Load()
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return
	}
	if r.metadata.Load() != nil || r.failure.Load() != before {
		return
	}
	select {
	case <-time.After(time.Until(r.retryAt)):
	case <-ctx.Done():
		return
	}
	if metadata, err := fetch(); err == nil {
		r.metadata.Store(metadata)
	} else if ctx.Err() == nil {
		r.retryAt = time.Now().Add(r.retry.Next())
		r.failure.Store(new(fmt.Errorf("cannot learn what the application %q offers: %w", key.application, err)))
	}
}
