package discovery

import (
	"context"
	"log/slog"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// hostHold is Options.Hold for HostTLS.
const hostHold = time.Minute

// HostTLS is the part that host services have in the TLS history of their services.
type HostTLS struct{ tracker *Tracker }

// NewHostTLS returns a HostTLS that publishes nothing, and logs only a refused write.
func NewHostTLS(client *session.Client, layout registry.Layout, resolver Resolver, log *slog.Logger) HostTLS {
	t := NewTracker(Options{Layout: layout, Hold: hostHold, Resolver: resolver}, client, catalog.New(), slog.New(slog.DiscardHandler))
	t.warnTLS = warnOnceOfTLS(log)
	return HostTLS{t}
}

// Follow runs until ctx ends. For an HTTPS instance it writes the history, so that this exists
// before the first caller does. For a plain one it reports whether callers refuse it. It reports
// the policy for each.
func (h HostTLS) Follow(ctx context.Context, service, protocol string, report func(refused bool, policy registry.Policy)) {
	own := registry.Instance{Protocol: protocol}
	var history registry.TLSHistory
	for ctx.Err() == nil {
		f := newServiceWatcher(h.tracker, service)
		f.routing = routingRules{}
		f.memory.LearnTLS(history)
		f.followTLS(session.WithoutWaiting(ctx), own, report)
		history = f.memory.TLSHistory()
	}
}

// FollowPeers publishes one service as a caller sees it, to a catalog of its own, until ctx ends.
func FollowPeers(ctx context.Context, client *session.Client, layout registry.Layout, resolver Resolver, service string, into *catalog.Catalog) {
	into.SetDisconnected(client.Current() == nil)
	into.SetNames([]string{service})
	t := NewTracker(Options{Layout: layout, Hold: hostHold, Resolver: resolver}, client, into, slog.New(slog.DiscardHandler))
	f := newServiceWatcher(t, service)
	f.routing = routingRules{} // they differ by caller, and only a running Tracker lists them
	f.run(ctx)
}

// followTLS reads the instances only while they can change the history, and only for an HTTPS
// instance. It returns when it has read them and no longer needs to, which ends their events.
func (f *serviceWatcher) followTLS(ctx context.Context, own registry.Instance, report func(refused bool, policy registry.Policy)) {
	w := f.client.NewWatcher()
	defer w.Close()
	defer f.nodes.applications.Wait()
	for periodic := false; ctx.Err() == nil; {
		w.Take()
		var recheck <-chan time.Time
		if s := f.client.Current(); s == nil {
			f.markStale()
		} else {
			round := session.Round{Session: s, Watcher: w, Periodic: periodic}
			err := session.FirstError(f.readPolicy(ctx, round), f.readTLSHistory(ctx, round))
			stored := members.Facts{TLSPolicy: f.policy.inForce.TLS, TLSHistory: f.tls.Value}
			report(own.IsPlain() && stored.RequiresTLS(), f.policy.inForce)
			settled := stored.TLSHistory.Use == registry.TLSAll && stored.TLSPolicy != registry.TLSOptional
			switch {
			case err == nil && !settled && own.Protocol == registry.HTTPS:
				recheck = f.refresh(ctx, w, periodic)
			case err == nil && f.known:
				return
			default:
				recheck = time.After(round.Recheck(err, &f.retry))
			}
		}
		debounce := time.After(f.debounceInterval())
		select {
		case <-ctx.Done():
		case <-w.C:
			periodic = false
		case <-recheck:
			periodic = true
		}
		select {
		case <-ctx.Done():
		case <-debounce:
		}
	}
}
