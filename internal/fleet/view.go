package fleet

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/advertise"
	"github.com/zksidecar/zksidecar/registry/routing"
	"github.com/zksidecar/zksidecar/session"
)

// Source is an ensemble that need not be connected now.
type Source struct {
	// Name is empty if there is no other.
	Name   string
	Client *session.Client
	Layout registry.Layout
}

// View is a command's own catalog of the registry, made as a sidecar's is.
type View struct {
	*catalog.Catalog
	union    *catalog.Union
	sources  []Source
	catalogs []catalog.Source
	trackers []*discovery.Tracker
	awaited  map[string]bool
}

// NewView takes the home first. hold is discovery.Options.Hold.
func NewView(sources []Source, hold time.Duration) *View {
	v := &View{union: catalog.NewUnion(), sources: sources, awaited: map[string]bool{}}
	v.Catalog = v.union.Catalog()
	for i, source := range sources {
		own := v.union.Home()
		if i > 0 {
			own = v.union.NewSource()
		}
		opts := discovery.Options{Layout: source.Layout, Hold: hold, Resolver: net.DefaultResolver}
		v.trackers = append(v.trackers, discovery.NewTracker(opts, source.Client, own, slog.New(slog.DiscardHandler)))
		v.catalogs = append(v.catalogs, catalog.Source{Ensemble: source.Name, Catalog: own})
	}
	v.union.SetSources(v.catalogs)
	first := max(0, slices.IndexFunc(sources, func(source Source) bool { return source.Client.Current() != nil }))
	host, _ := advertise.Choose(sources[first].Client.Status().LocalAddr)
	v.SetCallerParams(routing.CallerParams(host, "", nil))
	return v
}

// Run keeps the catalog up to date until ctx ends.
func (v *View) Run(ctx context.Context) {
	var tracking sync.WaitGroup
	for _, tracker := range v.trackers {
		tracking.Go(func() { tracker.Run(ctx) })
	}
	v.union.Run(ctx)
	tracking.Wait()
}

// Problem says why a list of services cannot be read, or is empty.
func (v *View) Problem() string {
	for i, tracker := range v.trackers {
		if problem := tracker.Problem(); problem != "" {
			return Ensemble{Name: v.sources[i].Name}.wrap(errors.New(problem)).Error()
		}
	}
	return ""
}

// AwaitAll waits until each connected ensemble has been read for a name. A sidecar's first answer
// does not wait for a slow one, but a command may give only one. It waits only once for each name.
func (v *View) AwaitAll(ctx context.Context, name string) error {
	if len(v.sources) == 1 || v.awaited[name] {
		return nil
	}
	for i, own := range v.catalogs {
		for v.sources[i].Client.Current() != nil {
			changed := own.Changed()
			if _, err := own.Peek(name); !errors.Is(err, catalog.ErrPending) {
				break
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return Ensemble{Name: own.Ensemble}.wrap(catalog.ErrUnavailable)
			}
		}
	}
	v.union.SetSources(v.catalogs) // merges before it returns
	v.awaited[name] = true
	return nil
}
