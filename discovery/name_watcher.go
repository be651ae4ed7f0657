package discovery

import (
	"context"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// watchNames keeps the catalog's list of names, and tells serviceWatchers of new directories,
// policies and TLS histories.
func (t *Tracker) watchNames(ctx context.Context) {
	w := t.client.NewWatcher()
	defer w.Close()
	roots := newRoots(t.opts.Layout)
	ownRoots := []*session.DirCache[struct{}]{{Path: registry.PolicyRoot, IsRoot: true, IsFlat: true}, {Path: registry.TLSRoot, IsRoot: true, IsFlat: true}}
	retry := session.Backoff{Limit: retryRefusal}
	for periodic := false; ; {
		w.Take()
		var again <-chan time.Time
		if s := t.client.Current(); s == nil {
			t.catalog.SetDisconnected(true)
		} else {
			round := session.Round{Session: s, Watcher: w, Periodic: periodic}
			complete, problem := roots.refresh(ctx, round)
			if ctx.Err() != nil {
				return
			}
			if !session.Transient(problem) {
				t.noteProblem(problem)
				if complete {
					t.noteNames(roots, problem)
				}
			}
			// If one of these is forbidden, each service watches for its own node in it.
			for _, root := range ownRoots {
				if err := root.Refresh(ctx, round); problem == nil && session.Inconclusive(err) {
					problem = err
				}
			}
			again = time.After(round.Recheck(problem, &retry))
		}
		// A burst of changes to a large root is read once.
		debounce := time.After(min(time.Second, time.Duration(len(roots.dubbo.Children)+len(roots.curator.Children))*10*time.Microsecond))
		select {
		case <-ctx.Done():
			return
		case <-w.C:
			periodic = false
		case <-again:
			periodic = true
		}
		select {
		case <-ctx.Done():
		case <-debounce:
		}
	}
}

func (t *Tracker) noteProblem(problem error) {
	if text := describe(problem); *t.problem.Swap(&text) != text && problem != nil {
		t.log.Warn("cannot list the services", "cause", problem)
	}
}

func (t *Tracker) noteNames(roots *roots, problem error) {
	names := roots.names()
	// An empty list from a registry that we may not read would deny every name.
	unavailable := problem != nil && len(names) == 0
	if roots.changed && !unavailable {
		roots.changed = false
		t.setNames(names)
		if t.opts.Store != nil {
			t.opts.Store.SaveNames(names)
		}
	}
	t.catalog.SetDisconnected(unavailable)
}

func (t *Tracker) setNames(names []string) {
	known := t.catalog.Collisions()
	t.catalog.SetNames(names)
	for _, c := range t.catalog.Collisions() {
		if !slices.ContainsFunc(known, func(k catalog.Collision) bool { return k.DNSName == c.DNSName }) {
			t.log.Warn("services share a DNS name, and only the first gets it", "dns_name", c.DNSName, "services", c.Names)
		}
	}
	t.followWatched(names)
}
