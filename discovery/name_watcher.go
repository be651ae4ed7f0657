package discovery

import (
	"context"
	"errors"
	"path"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// root is the Dubbo root, the Curator root, or a directory of mappings or of policies.
type root struct {
	directory
	children []string
	// answered says that ZooKeeper has once listed the root, or forbidden that.
	answered bool
}

// watchNames keeps the catalog's list of names, and tells serviceWatchers of new policies.
func (t *Tracker) watchNames(ctx context.Context) {
	w := t.client.NewWatcher()
	defer w.Close()
	dubbo, curator := &root{directory: directory{path: t.opts.Layout.Dubbo}}, &root{directory: directory{path: t.opts.Layout.Curator}}
	mappings := &root{directory: directory{path: t.opts.Layout.Mappings(), top: t.opts.Layout.Mappings()}}
	defer t.waiters.remove(mappings.top, mappings.path)
	configMappings := &root{directory: directory{path: t.opts.Layout.ConfigMappings(), top: path.Dir(t.opts.Layout.ConfigMappings())}}
	defer t.waiters.remove(configMappings.top, configMappings.path)
	policies := &root{directory: directory{path: registry.PolicyRoot}}
	retry := session.Backoff{Limit: retryRefusal}
	var periodic, changed bool
	for {
		changes := w.Take()
		dubbo.invalidate(changes)
		curator.invalidate(changes)
		mappings.invalidate(changes)
		configMappings.invalidate(changes)
		policies.invalidate(changes)
		var again <-chan time.Time
		if s := t.client.Current(); s == nil {
			t.catalog.SetDisconnected(true)
		} else {
			r := reader{session: s, watcher: w, waiters: t.waiters, periodic: periodic}
			problem := firstError(t.listRoot(ctx, r, dubbo, &changed), t.listRoot(ctx, r, curator, &changed))
			// If the mappings are forbidden, the other names are still complete.
			inConfig := r // without a config center, the Dubbo root's comparison covers what is in it
			inConfig.periodic = periodic && slices.Contains(dubbo.children, path.Base(configMappings.top))
			if err := firstError(t.listRoot(ctx, r, mappings, &changed), t.listRoot(ctx, inConfig, configMappings, &changed)); session.Inconclusive(err) {
				problem = firstError(problem, err)
			}
			if ctx.Err() != nil {
				return
			}
			if !session.Transient(problem) {
				t.noteProblem(problem)
				// With the names of one root only, those of the other would be denied to exist.
				if dubbo.answered && curator.answered && mappings.answered && configMappings.answered {
					t.noteNames(serviceNames(dubbo.children, curator.children, mappings.children, configMappings.children), changed, problem)
					changed = false
				}
			}
			// If this root is forbidden, each service watches for its own policy.
			if err := t.listRoot(ctx, r, policies, new(bool)); problem == nil && session.Inconclusive(err) {
				problem = err
			}
			again = time.After(recheckAfter(s, problem, &retry))
		}
		// A burst of changes to a large root is read once.
		debounce := time.After(min(time.Second, time.Duration(len(dubbo.children)+len(curator.children))*10*time.Microsecond))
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

// listRoot brings a root up to date, and sets changed if it was listed anew.
func (t *Tracker) listRoot(ctx context.Context, r reader, root *root, changed *bool) error {
	err := root.list(ctx, r, func(children []string) {
		root.children, *changed = children, true
		t.waiters.listed(root.path, children)
	})
	if errors.Is(err, session.ErrNoAuth) {
		t.waiters.forbid(root.path)
	}
	root.answered = root.answered || !session.Inconclusive(err)
	return err
}

func serviceNames(dubbo, curator, mapped, configMapped []string) []string {
	names := append([]string{}, slices.Concat(curator, mapped, configMapped)...)
	for _, child := range dubbo {
		if name, ok := registry.DubboServiceName(child); ok {
			names = append(names, name)
		}
	}
	return slices.DeleteFunc(names, registry.IsOwnApplication)
}

func (t *Tracker) noteProblem(problem error) {
	if text := describe(problem); *t.problem.Swap(&text) != text && problem != nil {
		t.log.Warn("cannot list the services", "cause", problem)
	}
}

func (t *Tracker) noteNames(names []string, changed bool, problem error) {
	// An empty list from a registry that we may not read would deny every name.
	unavailable := problem != nil && len(names) == 0
	if changed && !unavailable {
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
