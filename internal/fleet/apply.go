package fleet

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/session"
)

// maxNamed bounds the services that an error names.
const maxNamed = 5

// Apply makes a change to the matched instances, with one transaction for each service. If it
// would empty any of them it writes nothing. An error comes with the results so far.
func (r Reader) Apply(ctx context.Context, matches []Match, change Change) (results []Result, err error) {
	if r.Layout.Dubbo == "" {
		return nil, errors.New("overrides are kept under --dubbo-root, which is off")
	}
	var emptied []string
	for _, m := range matches {
		if pool := change.emptied(m.Service, m.Instances); pool != "" {
			emptied = append(emptied, pool)
		}
	}
	if len(emptied) > 0 {
		return nil, wouldEmpty(emptied)
	}
	for _, m := range matches {
		done, err := r.applyToService(ctx, m, change)
		if err != nil {
			return results, err
		}
		results = append(results, done...)
	}
	return results, nil
}

func wouldEmpty(pools []string) error {
	names := strings.Join(pools[:min(len(pools), maxNamed)], ", ")
	if len(pools) > maxNamed {
		names += fmt.Sprintf(" and %d more", len(pools)-maxNamed)
	}
	return fmt.Errorf("%s: %w", names, ErrWouldEmpty)
}

// applyToService reads, plans and writes until no other change has come in between. Each
// change raises the version of the service's directory of rules, so two people cannot each
// take out one of the last two instances.
func (r Reader) applyToService(ctx context.Context, m Match, change Change) ([]Result, error) {
	dir := r.Layout.Configurators(m.Service.Name)
	// unconfirmed is the outcome of a transaction whose reply was lost.
	var unconfirmed []Result
	for {
		ops, results, err := r.prepare(ctx, dir, m, change)
		if err == nil && len(ops) > 1 {
			_, err = r.Session.Multi(ctx, ops[0], ops[1:]...)
			if errors.Is(err, session.ErrInterrupted) {
				unconfirmed = results
			}
		} else if unconfirmed != nil {
			results = unconfirmed
		}
		switch {
		case errors.Is(err, session.ErrInterrupted), errors.Is(err, session.ErrBadVersion),
			errors.Is(err, session.ErrNoNode), errors.Is(err, session.ErrNodeExists):
			continue
		case err != nil:
			return nil, err
		}
		if !change.adds() {
			r.removeUnusedDir(ctx, dir)
		}
		return results, nil
	}
}

// prepare returns the transaction for a service as it is now. The first step checks the
// directory's version, and there are no others if nothing is left to do.
func (r Reader) prepare(ctx context.Context, dir string, m Match, change Change) (ops []session.Op, results []Result, err error) {
	if err := r.Session.Sync(ctx); err != nil {
		return nil, nil, err
	}
	guard, err := r.Session.Get(ctx, dir)
	if errors.Is(err, session.ErrNoNode) && change.adds() {
		_, err = r.Session.Create(ctx, dir, session.Spec{Kind: session.Persistent, Parents: session.Persistent})
		if err == nil {
			guard, err = r.Session.Get(ctx, dir)
		}
	}
	if err != nil && (change.adds() || !errors.Is(err, session.ErrNoNode)) {
		return nil, nil, err
	}
	service, err := r.Service(ctx, m.Service.Name)
	if err != nil {
		return nil, nil, err
	}
	if pool := change.emptied(service, m.Instances); pool != "" {
		return nil, nil, wouldEmpty([]string{pool})
	}
	ops = []session.Op{session.SetOp(dir, guard.Data, guard.Version)}
	for _, in := range m.Instances {
		p, err := change.plan(service, in)
		if err != nil {
			return nil, nil, err
		}
		for node := range p.add {
			if _, exists := p.remove[node]; !exists {
				ops = append(ops, session.CreateOp(dir+"/"+node, session.Spec{Kind: session.Persistent}))
			}
		}
		for node := range p.remove {
			if _, wanted := p.add[node]; !wanted {
				ops = append(ops, session.DeleteOp(dir+"/"+node, session.AnyVersion))
			}
		}
		results = append(results, p.result(in))
	}
	return ops, results, nil
}

// removeUnusedDir takes a service out of the Dubbo root if only overrides had put it there.
// Its name would otherwise be listed for ever. A service that Dubbo knows has other directories,
// and keeps them all.
func (r Reader) removeUnusedDir(ctx context.Context, dir string) {
	parent, err := r.Session.Children(ctx, path.Dir(dir))
	if err == nil && slices.Equal(parent.Children, []string{path.Base(dir)}) {
		// This fails, as it should, while either has a child.
		_, _ = r.Session.Multi(ctx, session.DeleteOp(dir, session.AnyVersion), session.DeleteOp(path.Dir(dir), session.AnyVersion))
	}
}
