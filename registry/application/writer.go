package application

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

const (
	// debounce lets a burst of changes be read once.
	debounce = 50 * time.Millisecond
	// retryRefusal is the longest pause after a refusal. No event tells of a corrected ACL.
	retryRefusal = 30 * time.Second
)

// Writer registers one address of a service by application, for as long as its provider
// node exists and the verdict allows it.
type Writer struct {
	// ConsumerDelay is how long a Dubbo 3 consumer may take to act on a change. Set it before Run.
	ConsumerDelay time.Duration

	client *session.Client
	layout registry.Layout
	name   string
	addr   registry.Address
	log    *slog.Logger
	// refused says that ZooKeeper has refused a request, and no node has been written since.
	refused  atomic.Bool
	followed chan struct{} // tells Run of a call of Follow

	mu      sync.Mutex // guards the rest, and is held during requests
	watcher *session.Watcher
	// listed is what the provider node of session says, or nil.
	session *session.Session
	listed  *registry.Registration
	node    ownNode
	survey  *Survey
	judge   judge
	expires time.Time // of the verdict
	failure error     // of the last repair
	// uses holds, by path, each child that session may have made to keep a revision.
	uses map[string]*ownNode
	// needed is the one of uses that the last repair wanted node to name, or nil.
	needed *ownNode
	// migration is nil unless node was to go after it was last written.
	migration *migration
}

// NewWriter returns a Writer that does nothing before the first Follow. layout.Applications must not be empty.
func NewWriter(client *session.Client, layout registry.Layout, name string, addr registry.Address, log *slog.Logger) *Writer {
	return &Writer{
		client: client, layout: layout, name: name, addr: addr, log: log, ConsumerDelay: consumerDelay,
		followed: make(chan struct{}, 1), watcher: client.NewWatcher(), survey: NewSurvey(layout, name),
	}
}

// Serves reports whether the Writer can register the service.
func (w *Writer) Serves(service registry.Service) bool {
	return format.CanRegisterByApplication(service) && !w.refused.Load()
}

// Follow takes what the provider node now says, or nil if there is none. Only an error of the
// connection is returned, since the provider node must not depend on this one.
func (w *Writer) Follow(ctx context.Context, s *session.Session, listed *registry.Registration) error {
	if listed != nil && (slices.Contains(listed.Service.Meta, registry.Param{Key: "disabled", Value: "true"}) || !format.CanRegisterByApplication(listed.Service)) {
		listed = nil // a consumer that has seen this node disabled never uses it again
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if s == w.session && reflect.DeepEqual(listed, w.listed) && !session.Transient(w.failure) {
		return nil
	}
	if s != w.session {
		w.node = ownNode{session: s, path: w.layout.OwnApplicationNode(w.name, w.addr)}
		w.uses = map[string]*ownNode{}
		w.cancelMigration()
	}
	w.session = s
	w.listed = listed
	w.repair(ctx)
	select {
	case w.followed <- struct{}{}:
	default:
	}
	if session.Transient(w.failure) {
		return w.failure
	}
	return nil
}

// Run keeps the node right until ctx ends, and leaves it in place. It calls changed when Serves
// may give another answer.
func (w *Writer) Run(ctx context.Context, changed func()) {
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.endMigration()
		w.survey.Wait()
	}()
	defer w.watcher.Close()
	retry := session.Backoff{Limit: retryRefusal}
	for refused := false; ; {
		if now := w.refused.Load(); now != refused {
			refused = now
			changed()
		}
		select {
		case <-ctx.Done():
			return
		case <-w.followed:
			continue
		case <-w.watcher.C:
		case <-w.nextTry(&retry):
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(debounce):
		}
		w.mu.Lock()
		if w.session != nil && w.session == w.client.Current() {
			w.repair(ctx)
		}
		w.mu.Unlock()
	}
}

// nextTry receives when a repair is due without an event.
func (w *Writer) nextTry(retry *session.Backoff) <-chan time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure != nil {
		return time.After(retry.Next())
	}
	retry.Reset()
	if w.expires.IsZero() || w.session != w.client.Current() {
		return nil
	}
	return time.After(time.Until(w.expires))
}

// repair brings the node into line. The caller holds mu.
func (w *Writer) repair(ctx context.Context) {
	had := w.node.held
	w.failure = w.apply(ctx)
	if w.failure == nil {
		w.failure = w.releaseRevisions(ctx)
	}
	if ctx.Err() != nil {
		return
	}
	switch {
	case w.failure == nil && w.listed != nil && w.node.held:
		w.refused.Store(false)
	case w.listed != nil && isRefusal(w.failure):
		// Without a verdict, the node might hide others.
		err := w.node.remove(ctx, false)
		if err == nil {
			err = w.releaseRevisions(ctx)
		}
		if session.Transient(err) {
			w.failure = err
		} else if !w.refused.Swap(true) {
			w.log.Warn("cannot register by application, so Dubbo 3 consumers will not call this instance beside a provider that does", "cause", w.failure)
		}
	}
	// While the node is another sidecar's, a refusal ends the migration only after its wait.
	if !w.node.held && (!w.node.exists || w.listed == nil || isRefusal(w.failure) && !w.migration.isWaiting()) {
		w.endMigration()
	}
	switch {
	case w.node.held && !had:
		w.log.Info("registered by application too", "node", w.node.path)
	case had && !w.node.held && w.listed != nil && w.failure == nil:
		w.log.Info("no longer registered by application, which would hide other providers from Dubbo 3 consumers")
	}
}

// isRefusal leaves out the errors of the connection, and of a race with another writer.
func isRefusal(err error) bool {
	return err != nil && !session.Transient(err) &&
		!errors.Is(err, session.ErrNodeExists) && !errors.Is(err, session.ErrBadVersion) && !errors.Is(err, session.ErrNoNode)
}

func (w *Writer) apply(ctx context.Context) error {
	w.expires = time.Time{}
	w.needed = nil
	if w.listed == nil {
		return w.removeUnlisted(ctx)
	}
	own, err := format.InstanceOf(*w.listed, w.addr)
	if err != nil {
		return err
	}
	w.watcher.Take()
	if err := w.survey.Update(ctx, w.session, w.watcher); err != nil {
		return err
	}
	var v verdict
	v, w.expires = w.judge.decide(own, w.survey.Providers, w.survey.Found, time.Now())
	if v == remove {
		if wait, err := w.migrateConsumers(ctx); err != nil {
			return err
		} else if !wait {
			return w.node.remove(ctx, true)
		}
	}
	if err := w.node.read(ctx, w.watcher); err != nil {
		return err
	}
	if v == keep && !w.node.exists {
		others, err := w.session.WatchChildren(ctx, w.layout.OwnApplicationDir(w.name), w.watcher)
		if errors.Is(err, session.ErrNoNode) {
			return nil
		} else if len(others.Children) == 0 {
			return err
		}
	}
	if v != remove {
		w.cancelMigration()
	}
	if err := w.ensureDirectory(ctx, w.layout.OwnApplicationDir(w.name), false); err != nil {
		return err
	}
	// Consumers read in the opposite order, and wait for seconds if something is missing.
	if err := w.useRevision(ctx); err != nil {
		return err
	}
	if err := w.ensureMapping(ctx); err != nil {
		return err
	}
	return w.node.write(ctx, format.OwnApplicationNode(*w.listed, w.addr))
}

// removeUnlisted also removes a predecessor's node, unless another sidecar lists the address.
func (w *Writer) removeUnlisted(ctx context.Context) error {
	if err := w.node.read(ctx, nil); err != nil || !w.node.exists {
		return err
	}
	orphaned := false
	if !w.node.held {
		listing, err := w.session.Children(ctx, w.layout.Providers(w.name))
		if session.Inconclusive(err) {
			return err
		}
		orphaned = !slices.ContainsFunc(format.ParseCalledProviders(listing.Children), func(p format.Provider) bool {
			return p.HostPort() == w.addr.String() && p.ByApplication && !p.Disabled
		})
	}
	return w.node.remove(ctx, orphaned)
}
