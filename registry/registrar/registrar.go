// Package registrar makes ZooKeeper hold the nodes that a host service wants there.
//
// Each pass reads what is there (read.go), makes a plan without I/O (plan.go), and carries it
// out (write.go). The plan of an exclusive or external service is guarded by a claim (claim.go).
package registrar

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/application"
	"github.com/zksidecar/zksidecar/session"
)

// retryRefusal is the longest pause after ZooKeeper refuses a request. No event
// tells of a corrected ACL, or of the end of throttling.
const retryRefusal = 2 * time.Second

// Registrar holds the wanted state of one address of one service, and repairs
// ZooKeeper toward it.
type Registrar struct {
	// InContainer becomes registry.Service.Container. Set it before Run.
	InContainer bool
	// Detail gives registry.MarkData.Detail. Each pass asks for it, the periodic ones too. Set it before Run.
	Detail func() string

	client         *session.Client
	layout         registry.Layout
	name           string
	addr           registry.Address
	log            *slog.Logger
	desiredChanged chan struct{}
	byApplication  *application.Writer // nil if the layout has no applications
	succeeds       bool                // see Succeed
	succeedsHolder bool                // the predecessor had nodes
	// These three belong to Run's goroutine.
	rules      ruleWatcher
	markWriter markWriter
	fence      fence

	mu       sync.Mutex
	desired  *desired         // nil until the first SetDesired or Withdraw; replaced, never changed
	service  registry.Service // see Describe
	external bool
	server   server
	status   Status
	changed  chan struct{} // closed and replaced when status changes
}

type desired struct {
	// registration is the wanted one or, with CauseFailed, the last one.
	registration *registry.Registration
	// cause is empty if the service is to be listed.
	cause registry.Cause
	// service is what a mark says of the instance, unless there is a registration.
	service registry.Service
	// external says that other sidecars may register the same address.
	external bool
}

// New returns a Registrar that touches nothing before the first SetDesired or Withdraw.
// Until then a predecessor's node stays, so a restart leaves no gap.
func New(client *session.Client, layout registry.Layout, name string, addr registry.Address, log *slog.Logger) *Registrar {
	r := &Registrar{
		client: client, layout: layout, name: name, addr: addr, log: log,
		desiredChanged: make(chan struct{}, 1), changed: make(chan struct{}),
		Detail:     func() string { return "" },
		rules:      newRuleWatcher(layout, name, addr, log),
		markWriter: markWriter{dir: layout.Marks(name), addr: addr, log: log},
	}
	if layout.Applications() != "" {
		r.byApplication = application.NewWriter(client, layout, name, addr, log)
	}
	return r
}

// Describe gives the service for its marks, and says whether it runs elsewhere, so that other
// sidecars may vouch for the same address. It applies from the next SetDesired or Withdraw.
func (r *Registrar) Describe(service registry.Service, external bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.service = service
	r.external = external
}

// SetDesired makes the registration the wanted state.
func (r *Registrar) SetDesired(registration *registry.Registration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.set(&desired{registration: registration})
}

// Withdraw makes it the wanted state that a mark with the cause stands in place of the nodes.
func (r *Registrar) Withdraw(cause registry.Cause) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := &desired{cause: cause}
	if cause == registry.CauseFailed && r.desired != nil {
		next.registration = r.desired.registration
	}
	r.set(next)
}

// set replaces the wanted state. The caller holds mu.
func (r *Registrar) set(next *desired) {
	next.service, next.external = r.service, r.external
	if reflect.DeepEqual(r.desired, next) {
		return
	}
	r.desired = next
	r.status.Confirmed = false
	r.wake()
}

// SetServer gives what the checks of an exclusive service see: that the server runs and refuses
// them, or that its port is closed.
func (r *Registrar) SetServer(refuses, closed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.server.refuses = refuses
	if closed {
		r.server.stops++
	}
	r.wake()
}

// DetailChanged brings the mark up to date before the next periodic pass.
func (r *Registrar) DetailChanged() { r.wake() }

func (r *Registrar) wake() {
	select {
	case r.desiredChanged <- struct{}{}:
	default:
	}
}

// Run reconciles until ctx ends. It leaves its nodes in place: Withdraw
// removes them, and so does the end of the session.
func (r *Registrar) Run(ctx context.Context) {
	w := r.client.NewWatcher()
	defer w.Close()
	if r.byApplication != nil {
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() { r.byApplication.Run(ctx, func() { w.Notify(r.layout.Providers(r.name)) }) })
	}
	last := new(pass)
	defer func() {
		if last.cause == registry.CauseStop && r.client.Current() != nil {
			r.markWriter.remove(ctx)
		}
	}()
	retry := session.Backoff{Limit: retryRefusal}
	for periodic := false; ; {
		w.Take()
		var again <-chan time.Time
		r.mu.Lock()
		desired := r.desired
		r.mu.Unlock()
		if s := r.client.Current(); s != nil && desired != nil {
			before := last.own
			last = r.reconcile(ctx, session.Round{Session: s, Watcher: w, Periodic: periodic}, desired, last)
			last.keepUndeleted(ctx, before)
			last.followByApplication(ctx)
			if ctx.Err() != nil {
				return
			}
			r.report(desired, last)
			again = time.After(last.pause(&retry))
		}
		periodic = false
		select {
		case <-ctx.Done():
			return
		case <-r.desiredChanged:
		case <-w.C:
		case <-again:
			periodic = true
		}
	}
}

// pause is how long the outcome of a pass can be trusted without an event.
func (p *pass) pause(retry *session.Backoff) time.Duration {
	if p.err != nil {
		return retry.Next()
	}
	retry.Reset()
	switch timeout := p.session.Timeout(); {
	case p.deletesOther, !p.fence.rivalSince.IsZero():
		return retryRefusal
	case p.conflict, p.curatorBlocked:
		return timeout
	default:
		return 3*timeout + rand.N(3*timeout)
	}
}
