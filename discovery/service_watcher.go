package discovery

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/session"
)

// firstSnapshotWait is the longest that a service's first snapshot is delayed, for
// host names to resolve or for failed reads to be tried again.
const firstSnapshotWait = catalog.FirstLookupWait * 3 / 4

// serviceWatcher keeps one service's snapshot. Its fields belong to one goroutine.
type serviceWatcher struct {
	*Tracker
	name string
	log  *slog.Logger

	nodes      *nodes
	retained   retained
	policy     policyNode
	marks      marks
	departures departures
	failing    []netip.AddrPort // for Listing.Failing
	hosts      *hosts
	prober     staleProber
	retry      session.Backoff

	// source is the session of the last complete read.
	source     *session.Session
	known      bool // the instances have been read or restored
	staleSince time.Time
	// oldSessionsUntil is when the sessions from before the latest outage have surely expired.
	oldSessionsUntil time.Time
	unreadable       int
	problem          string
	refused          bool // problem concerns a directory of instances

	created   time.Time
	published *catalog.Listing
}

func newServiceWatcher(t *Tracker, name string) *serviceWatcher {
	return &serviceWatcher{
		Tracker: t, name: name, log: t.log.With("service", name), created: time.Now(),
		nodes: newNodes(t.opts.Layout, name, &t.revisions), hosts: newHosts(t.opts.Resolver), prober: newStaleProber(),
		marks: marks{path: t.opts.Layout.Marks(name)}, departures: departures{}, policy: policyNode{path: t.opts.Layout.Policy(name)},
		retry: session.Backoff{Limit: retryRefusal},
	}
}

// restore publishes saved peers. staleSince is zero if they were live until now. It comes before run.
func (f *serviceWatcher) restore(ctx context.Context, peers []Peer, staleSince time.Time) {
	for _, peer := range peers {
		peer.LimitWarmup(f.created)
		f.retained.listed = append(f.retained.listed, peer.Instance)
		f.hosts.restore(peer.Host, peer.Addr)
	}
	f.known, f.staleSince = true, earlier(staleSince, time.Now())
	f.publish(ctx)
}

func (f *serviceWatcher) run(ctx context.Context) {
	w := f.client.NewWatcher()
	defer w.Close()
	for _, dir := range f.nodes.directories() {
		defer f.waiters.remove(dir.top, dir.path)
	}
	defer f.waiters.remove(f.policy.path, f.policy.path)
	defer f.waiters.remove(f.nodes.applications.mapping, f.nodes.applications.mapping)
	defer f.waiters.remove(f.nodes.applications.inConfig.path, f.nodes.applications.inConfig.path)
	defer f.nodes.applications.Wait()
	defer f.hosts.workers.Wait()
	var probing sync.WaitGroup
	defer probing.Wait()

	var (
		rounds   chan probeRound // not nil while a round is under way
		recheck  <-chan time.Time
		periodic bool
		// events is nil for a moment after each one, so that a burst is read once.
		events   = w.C
		debounce <-chan time.Time
		// The same for host names.
		resolved         = f.hosts.changed
		debounceResolved <-chan time.Time
	)
	for read := true; ; {
		if read {
			// A read that waited for the connection would keep stale peers from being probed.
			recheck = f.refresh(session.WithoutWaiting(ctx), w, periodic)
			read, periodic = false, false
		}
		if ctx.Err() != nil {
			return
		}
		view := f.publish(ctx)
		if len(view.toProbe) > 0 && rounds == nil {
			done := make(chan probeRound, 1)
			probing.Go(func() { done <- probe(ctx, view.toProbe, f.client.Status().Timeout) })
			rounds = done
		}
		select {
		case <-ctx.Done():
		case <-events:
			read, events, debounce = true, nil, time.After(f.debounceInterval())
		case <-debounce:
			events = w.C
		case <-recheck:
			read, periodic = true, true
		case <-resolved:
			resolved, debounceResolved = nil, time.After(f.debounceInterval())
		case <-debounceResolved:
			resolved = f.hosts.changed
		case round := <-rounds:
			rounds = nil
			f.prober.observe(round, view.anyListed, f.client.Status().Timeout, time.Now())
		case <-view.expired():
		}
	}
}

// debounceInterval is the least time between two reads. It grows with the listing, whose
// cost to ZooKeeper is paid by every sidecar at every change.
func (f *serviceWatcher) debounceInterval() time.Duration {
	return min(time.Second, 5*time.Millisecond+time.Duration(len(f.retained.listed))*50*time.Microsecond)
}

// refresh reads what has changed. It returns when to look again without an event.
func (f *serviceWatcher) refresh(ctx context.Context, w *session.Watcher, periodic bool) <-chan time.Time {
	changes, s := w.Take(), f.client.Current()
	if s == nil {
		f.markStale()
		return nil
	}
	changes.Everything = changes.Everything || s != f.source
	f.nodes.invalidate(changes)
	f.marks.current = f.marks.current && !changes.Has(f.marks.path)
	f.policy.current = f.policy.current && !changes.Has(f.policy.path)
	r := reader{session: s, watcher: w, waiters: f.waiters, periodic: periodic}
	err := firstError(f.nodes.read(ctx, r), f.readPolicy(ctx, r))
	now := time.Now()
	// A first query is better delayed than given a part of the instances.
	delayFirst := (session.Inconclusive(err) || f.nodes.applications.found.Pending) && !f.known && now.Sub(f.created) < firstSnapshotWait
	if session.Transient(err) || ctx.Err() != nil || delayFirst {
		f.markStale()
		return time.After(f.retry.Next())
	}

	listed, rules, unreadable := f.nodes.content()
	listed, exclusive := onlyPrimary(listed)
	marksErr := f.readMarks(ctx, r, listed, now)
	if session.Transient(marksErr) || ctx.Err() != nil {
		f.markStale()
		return time.After(f.retry.Next())
	}

	var holdUntil time.Time
	if rolledBack := f.nodes.takeRolledBack(); rolledBack || s != f.source {
		holdUntil = now.Add(f.live.Load().hold)
	}
	f.retained.update(f.withVouched(listed), rules, holdUntil, now)
	if f.holdExpiredSessions(s, now); exclusive {
		f.forgetUnlisted()
	}
	f.retained.release(&f.marks)
	if held := len(f.retained.held); held > 0 && !holdUntil.IsZero() {
		f.log.Warn("holding missing peers while they register again", "peers", held, "for", f.live.Load().hold)
	}
	if unreadable > f.unreadable {
		f.log.Warn("skipping nodes that cannot be read", "nodes", unreadable)
	}
	problem := cmp.Or(err, f.nodes.applications.found.Problem)
	if problem != nil && describe(problem) != f.problem {
		f.log.Warn("cannot read the service", "cause", problem)
	}
	if refusal := f.nodes.applications.refusal; refusal != nil {
		f.warnApplications.Do(func() { f.log.Warn("cannot look for providers that register by application only", "cause", refusal) })
	}
	f.source, f.known, f.unreadable, f.problem = s, true, unreadable, describe(problem)
	f.refused = f.nodes.refused()
	if f.nodes.outdated() {
		f.markStale()
	} else {
		f.staleSince = time.Time{}
	}
	if err == nil && session.Inconclusive(marksErr) {
		err = marksErr
	}
	return time.After(recheckAfter(s, err, &f.retry))
}

// holdExpiredSessions is for the time after an outage. An ensemble that comes back lists the
// nodes of the old sessions for one more timeout. An instance whose node then ends with no mark
// may only be late in registering again.
func (f *serviceWatcher) holdExpiredSessions(s *session.Session, now time.Time) {
	timeout := f.client.Status().Timeout
	if f.source != nil && s != f.source || f.known && !f.staleSince.IsZero() && now.Sub(f.staleSince) > timeout/2 {
		f.oldSessionsUntil = now.Add(2 * timeout)
	}
	if !now.Before(f.oldSessionsUntil) {
		return
	}
	for _, d := range f.departures {
		if d.left.Equal(now) && !d.failed {
			f.retained.hold(d.instance, now.Add(f.live.Load().hold))
		}
	}
}

func (f *serviceWatcher) markStale() {
	if f.staleSince.IsZero() {
		f.staleSince = time.Now()
	}
}
