package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// readsAtOnce is how many services or sidecars are read side by side. It hides the round
// trips, and stays well below the 1,000 requests at which a server slows its clients.
const readsAtOnce = 128

// Reader reads the fleet from ZooKeeper. It sets no watch and keeps nothing.
type Reader struct {
	Session *session.Session
	Layout  registry.Layout

	// shared is set while every service is read, so that Service gains from what Names has seen.
	shared *discovery.Survey
	// policies and histories are set then too. Most services have neither.
	policies, histories nodeSet
}

// nodeSet holds the paths of a directory's children. It is nil if they are not known.
type nodeSet map[string]bool

func (r Reader) nodesIn(ctx context.Context, dir string) nodeSet {
	listing, err := r.Session.Children(ctx, dir)
	if err != nil && !errors.Is(err, session.ErrNoNode) {
		return nil // each node is then read, and gives its own error
	}
	nodes := nodeSet{}
	for _, child := range listing.Children {
		nodes[dir+"/"+child] = true
	}
	return nodes
}

func (s nodeSet) mayHave(path string) bool { return s == nil || s[path] }

func (r Reader) survey() *discovery.Survey {
	return cmp.Or(r.shared, &discovery.Survey{Session: r.Session, Layout: r.Layout})
}

// Services reads every service, in order of name. It costs about five requests for each.
// A service that is partly forbidden has a Problem, and is no error. If a root is forbidden,
// the error comes with the services of the other.
func (r Reader) Services(ctx context.Context) ([]Service, error) {
	r.shared = r.survey()
	names, listErr := r.Names(ctx)
	r.policies = r.nodesIn(ctx, registry.PolicyRoot)
	r.histories = r.nodesIn(ctx, registry.TLSRoot)
	services, err := readEach(ctx, names, r.Service)
	return services, cmp.Or(err, listErr)
}

// Named reads those of the names that are services.
func (r Reader) Named(ctx context.Context, names []string) ([]Service, error) {
	r.shared = r.survey()
	known, listErr := r.Names(ctx)
	known = slices.DeleteFunc(known, func(name string) bool { return !slices.Contains(names, name) })
	services, err := readEach(ctx, known, r.Service)
	return services, cmp.Or(err, listErr)
}

// Names lists the services in order. After an error it still gives those that it could read.
func (r Reader) Names(ctx context.Context) ([]string, error) {
	names, err := r.survey().Names(ctx)
	slices.Sort(names)
	return slices.Compact(names), err
}

// Find gives the registry's name for a service as a person wrote it. The error for an unknown
// one wraps catalog.ErrUnknown, and gives the nearest name.
func (r Reader) Find(ctx context.Context, name string) (string, error) {
	names, err := r.Names(ctx)
	switch found, selectors := catalog.FindName(names, name); {
	case found != "" && selectors == "":
		return found, nil
	case err != nil:
		return "", err
	case found != "":
		return "", fmt.Errorf("%s: %w; the nearest is %s, and selectors cannot be used here", name, catalog.ErrUnknown, found)
	}
	if nearest, near := spelling.Nearest(name, names); near {
		return "", fmt.Errorf("%s: %w; the nearest is %s", name, catalog.ErrUnknown, nearest)
	}
	return "", fmt.Errorf("%s: %w; `zksidecar services` lists them", name, catalog.ErrUnknown)
}

// Service reads the service with exactly that name. An unknown one has no instance.
func (r Reader) Service(ctx context.Context, name string) (Service, error) {
	facts, unreadable, nodesErr := r.survey().Read(ctx, name)
	marks, marksErr := r.marks(ctx, name)
	policy, policyErr := r.policy(ctx, name)
	history, historyErr := r.history(ctx, name)
	facts.Marks = marks
	facts.TLSPolicy = policy.TLS
	facts.TLSHistory = history
	service := newService(facts)
	service.Policy = policy
	service.Unreadable = unreadable
	service.partial = nodesErr != nil
	// Where an ACL closes /zksidecar, no sidecar writes or obeys anything there.
	for _, err := range []error{nodesErr, unlessAbsent(marksErr), unlessAbsent(policyErr), unlessAbsent(historyErr)} {
		if session.Transient(err) || ctx.Err() != nil {
			return Service{}, cmp.Or(err, ctx.Err())
		}
		if err != nil && service.Problem == "" {
			service.Problem = err.Error()
		}
	}
	return service, nil
}

func (r Reader) policy(ctx context.Context, name string) (registry.Policy, error) {
	if !r.policies.mayHave(r.Layout.Policy(name)) && !r.policies.mayHave(r.Layout.InheritedPolicy(name)) {
		return registry.Policy{}, nil
	}
	return registry.ReadPolicy(ctx, r.Session, r.Layout, name)
}

func (r Reader) history(ctx context.Context, name string) (registry.TLSHistory, error) {
	if !r.histories.mayHave(r.Layout.TLSHistory(name)) {
		return registry.TLSHistory{}, nil
	}
	node, err := r.Session.Get(ctx, r.Layout.TLSHistory(name))
	history, _ := registry.ParseTLSHistory(node.Data) // callers also take a missing or malformed one for none
	return history, err
}

// marks reads a service's marks with their data.
func (r Reader) marks(ctx context.Context, name string) ([]members.Mark, error) {
	dir, err := r.Session.Children(ctx, r.Layout.Marks(name))
	if err != nil {
		return nil, err
	}
	marks, err := readEach(ctx, dir.Children, func(ctx context.Context, child string) (members.Mark, error) {
		mark, err := registry.ParseMark(child)
		if err != nil {
			return members.Mark{}, nil //nolint:nilerr // callers skip it too
		}
		node, err := r.Session.Get(ctx, r.Layout.Marks(name)+"/"+child)
		if errors.Is(err, session.ErrNoNode) {
			return members.Mark{}, nil
		}
		found := members.Mark{Mark: mark}
		if data, err := mark.Parse(node.Data); err == nil {
			found.Instance, found.Since, found.Detail = data.Instance, time.UnixMilli(node.Ctime), data.Detail
		}
		return found, unlessAbsent(err)
	})
	return slices.DeleteFunc(marks, func(m members.Mark) bool { return m.Cause == "" }), err
}

// readEach calls read for each key, many at once, and returns the results in the keys' order.
func readEach[K, T any](ctx context.Context, keys []K, read func(context.Context, K) (T, error)) ([]T, error) {
	results := make([]T, len(keys))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(readsAtOnce)
	for i, key := range keys {
		reads.Go(func() (err error) {
			results[i], err = session.Retry(func() (T, error) { return read(ctx, key) })
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return results, nil
}

// unlessAbsent drops the error for a node that is missing or forbidden.
func unlessAbsent(err error) error {
	if errors.Is(err, session.ErrNoNode) || errors.Is(err, session.ErrNoAuth) {
		return nil
	}
	return err
}
