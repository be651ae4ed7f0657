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
func NewHostTLS(client *session.Client, layout registry.Layout, log *slog.Logger) HostTLS {
	t := NewTracker(Options{Layout: layout, Hold: hostHold}, client, catalog.New(), slog.New(slog.DiscardHandler))
	t.warnTLS = warnOnceOfTLS(log)
	return HostTLS{t}
}

// Follow runs until ctx ends. For an HTTPS instance it writes the history, so that this exists
// before the first caller does. For a plain one it reports whether callers refuse it.
func (h HostTLS) Follow(ctx context.Context, service, protocol string, report func(refused bool)) {
	own := registry.Instance{Protocol: protocol}
	if !own.IsPlain() && protocol != registry.HTTPS {
		return
	}
	var history registry.TLSHistory
	for ctx.Err() == nil {
		f := newServiceWatcher(h.tracker, service)
		f.memory.LearnTLS(history)
		f.followTLS(session.WithoutWaiting(ctx), own.IsPlain(), report)
		history = f.memory.TLSHistory()
	}
}

// followTLS reads the instances only while they can change the history, and never for a plain
// instance. It returns when it has read them and no longer needs to, which ends their events.
func (f *serviceWatcher) followTLS(ctx context.Context, plain bool, report func(refused bool)) {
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
			report(plain && stored.RequiresTLS())
			settled := stored.TLSHistory.Use == registry.TLSAll && stored.TLSPolicy != registry.TLSOptional
			switch {
			case err == nil && !settled && !plain:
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
