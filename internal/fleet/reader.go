package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// readsAtOnce is how many services or sidecars are read side by side. It hides the round
// trips, and stays well below the 1,000 requests at which a server slows its clients.
const readsAtOnce = 128

// Reader reads and changes the fleet in ZooKeeper. It sets no watch and keeps nothing. If an
// ensemble fails, its error comes with what the others have.
type Reader struct {
	// Ensembles is not empty, and has the home first.
	Ensembles []Ensemble
	// Notify gets what an operator should know of a command that succeeds.
	Notify func(note string)
}

// inEach calls read for all ensembles side by side, and returns the results in their order.
func inEach[T any](r Reader, read func(Ensemble) (T, error)) ([]T, error) {
	results, errs := make([]T, len(r.Ensembles)), make([]error, len(r.Ensembles))
	var reads sync.WaitGroup
	for i, e := range r.Ensembles {
		reads.Go(func() {
			result, err := session.Retry(func() (T, error) { return read(e) })
			results[i], errs[i] = result, e.wrap(err)
		})
	}
	reads.Wait()
	return results, Join(errs...)
}

// Join is errors.Join for a message of one line.
func Join(errs ...error) (joined error) {
	for _, err := range errs {
		if joined != nil && err != nil {
			err = fmt.Errorf("%w; %w", joined, err)
		}
		joined = cmp.Or(err, joined)
	}
	return joined
}

// forMany gives a reader that saves requests on each service, and may miss a policy that is created later.
func (r Reader) forMany(ctx context.Context) Reader {
	r.Ensembles, _ = inEach(r, func(e Ensemble) (Ensemble, error) {
		e.shared = e.survey()
		e.policies = e.nodesIn(ctx, registry.PolicyRoot)
		e.histories = e.nodesIn(ctx, registry.TLSRoot)
		return e, nil
	})
	return r
}

// Services reads every service, in order of name. It costs about five requests for each.
// A service that is partly forbidden has a Problem, and is no error. If a root is forbidden,
// the error comes with the services of the other.
func (r Reader) Services(ctx context.Context) ([]Service, error) {
	r = r.forMany(ctx)
	names, listErr := r.Names(ctx)
	services, err := readEach(ctx, names, r.Service)
	return services, cmp.Or(err, listErr)
}

// Named reads those of the names that are services.
func (r Reader) Named(ctx context.Context, names []string) ([]Service, error) {
	r = r.forMany(ctx)
	known, listErr := r.Names(ctx)
	known = slices.DeleteFunc(known, func(name string) bool { return !slices.Contains(names, name) })
	services, err := readEach(ctx, known, r.Service)
	return services, cmp.Or(err, listErr)
}

// Names lists the services in order. After an error it still gives those that it could read.
func (r Reader) Names(ctx context.Context) ([]string, error) {
	names, err := inEach(r, func(e Ensemble) ([]string, error) { return e.survey().Names(ctx) })
	return sortedOnce(names...), err
}

func sortedOnce(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// Service reads the service with exactly that name. An unknown one has no instance.
func (r Reader) Service(ctx context.Context, name string) (Service, error) {
	parts, err := inEach(r, func(e Ensemble) (Service, error) { return e.service(ctx, name) })
	parts = slices.DeleteFunc(parts, func(part Service) bool { return part.ensemble.Session == nil })
	if len(parts) == 0 || ctx.Err() != nil {
		return Service{}, cmp.Or(err, ctx.Err())
	}
	service := union(parts)
	if err != nil {
		service.Problem, service.partial = err.Error(), true
	}
	return service, nil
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
