// Package registrar makes ZooKeeper hold the nodes that a host service wants there.
package registrar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/application"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// retryRefusal is the longest pause after ZooKeeper refuses a request. No event
// tells of a corrected ACL, or of the end of throttling.
const retryRefusal = 2 * time.Second

// ErrConflict means that another live session keeps registering our address.
var ErrConflict = errors.New("another sidecar registers the same address and port; give each its own --advertise or --advertise-port")

// Status is what a Registrar last saw in ZooKeeper.
type Status struct {
	// Nodes lists our nodes, each as its directory and sequence number. The full
	// names are left out because they can hold a token.
	Nodes []string
	// Role says why there are none, although the service is to be listed.
	Role Role
	// Confirmed says that ZooKeeper has confirmed the desired state.
	Confirmed bool
	// Problem is the error that prevents that, ErrConflict, ErrDubboApplication,
	// ErrNotExclusive or ErrUnreadableRule.
	Problem error
	// Override is what operators' rules change in the registration.
	Override AppliedRule
	// Removed is when the address last ceased to be listed.
	Removed time.Time
}

// Registrar holds the wanted state of one address of one service, and repairs
// ZooKeeper toward it.
type Registrar struct {
	client         *session.Client
	layout         registry.Layout
	name           string
	addr           registry.Address
	log            *slog.Logger
	desiredChanged chan struct{}
	mirror         *application.Writer // nil if the layout has no applications
	succeeds       bool                // see Succeed
	succeedsHolder bool                // the predecessor had nodes
	// These two belong to Run's goroutine.
	overrides overrideWatcher
	marks     markWriter

	mu       sync.Mutex
	desired  *desired         // nil until the first SetDesired or Withdraw; replaced, never changed
	service  registry.Service // see Describe
	external bool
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
		overrides: overrideWatcher{layout: layout, addr: addr, log: log, lastReadable: map[string][]registry.Rule{}},
		marks:     markWriter{dir: layout.Marks(name), addr: addr, log: log},
	}
	if layout.Applications() != "" {
		r.mirror = application.NewWriter(client, layout, name, addr, log)
	}
	return r
}

// Describe gives the service for its marks, and says whether it runs elsewhere, so that other
// sidecars may vouch for the same address. It applies from the next SetDesired or Withdraw.
func (r *Registrar) Describe(service registry.Service, external bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.service, r.external = service, external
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
	if next.service, next.external = r.service, r.external; reflect.DeepEqual(r.desired, next) {
		return
	}
	r.desired, r.status.Confirmed = next, false
	select {
	case r.desiredChanged <- struct{}{}:
	default:
	}
}

// Status returns what the Registrar last saw.
func (r *Registrar) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

// AwaitConfirmed waits until ZooKeeper has confirmed the desired state. If ctx ends
// first, the error gives the cause.
func (r *Registrar) AwaitConfirmed(ctx context.Context) (Status, error) {
	for {
		r.mu.Lock()
		status, changed := r.status, r.changed
		r.mu.Unlock()
		if status.Confirmed {
			return status, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			if _, err := r.client.Session(ctx); err != nil {
				return status, err
			}
			return status, cmp.Or(status.Problem, errors.New("ZooKeeper did not answer in time"))
		}
	}
}

// Run reconciles until ctx ends. It leaves its nodes in place: Withdraw
// removes them, and so does the end of the session.
func (r *Registrar) Run(ctx context.Context) {
	w := r.client.NewWatcher()
	defer w.Close()
	defer r.startMirror(ctx, w)()
	var last pass
	defer func() {
		if last.cause == registry.CauseStop && r.client.Current() != nil {
			r.marks.remove(ctx)
		}
	}()
	retry := session.Backoff{Limit: retryRefusal}
	for {
		w.Take()
		var again <-chan time.Time
		r.mu.Lock()
		desired := r.desired
		r.mu.Unlock()
		if s := r.client.Current(); s != nil && desired != nil {
			before := last.own
			last = r.reconcile(ctx, s, w, desired, last)
			last.keepUndeleted(ctx, before)
			r.updateMirror(ctx, &last)
			if ctx.Err() != nil {
				return
			}
			r.report(desired, last)
			again = time.After(last.pause(&retry))
		}
		last.periodic = false
		select {
		case <-ctx.Done():
			return
		case <-r.desiredChanged:
		case <-w.C:
		case <-again:
			last.periodic = true
		}
	}
}

// pause is how long the outcome of a pass can be trusted without an event.
func (p pass) pause(retry *session.Backoff) time.Duration {
	if p.err != nil {
		return retry.Next()
	}
	retry.Reset()
	switch timeout := p.session.Timeout(); {
	case p.deletedOther:
		return retryRefusal
	case p.conflict, p.curatorBlocked:
		return timeout
	default:
		return 3*timeout + rand.N(3*timeout)
	}
}

func (r *Registrar) report(desired *desired, p pass) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before, next := r.status, r.status
	next.Confirmed, next.Override = p.err == nil && desired == r.desired, r.overrides.override
	switch {
	case session.Transient(p.err):
	case p.err != nil:
		next.Problem = p.err
	case p.conflict:
		next.Problem = ErrConflict
	case p.notAlone:
		next.Problem = ErrNotExclusive
	case p.curatorBlocked:
		next.Problem = format.ErrDubboApplication
	default:
		next.Problem = r.overrides.problem
	}
	if p.err == nil {
		next.Role = p.role
	}
	if next.Role == RoleStandby && before.Role != RoleStandby {
		r.log.Info("standing by, because another instance is the primary", "address", r.addr)
	}
	if next.Role == RoleVouching && before.Role != RoleVouching {
		r.log.Info("vouching for an address that another sidecar has registered", "address", r.addr)
	}
	next.Nodes = nil
	for _, node := range p.own {
		next.Nodes = append(next.Nodes, path.Dir(node)+"/…"+node[len(node)-10:])
	}
	if len(next.Nodes) == 0 && (len(before.Nodes) > 0 || p.deleted) {
		next.Removed = time.Now()
		r.log.Info("deregistered", "address", r.addr)
	}
	if len(next.Nodes) > 0 && !slices.Equal(before.Nodes, next.Nodes) {
		r.log.Info("registered", "address", r.addr, "node", strings.Join(next.Nodes, " "))
	}
	if next.Problem != nil && fmt.Sprint(next.Problem) != fmt.Sprint(before.Problem) {
		r.log.Warn("the registration is not as it should be", "address", r.addr, "cause", next.Problem)
	}
	r.status = next
	close(r.changed)
	r.changed = make(chan struct{})
}
