package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/session"
)

// retryRefusal is the pause after ZooKeeper refuses a request. No event tells of
// a mended ACL.
const retryRefusal = 2 * time.Second

// ErrConflict means that another live session keeps registering our address.
var ErrConflict = errors.New("another sidecar registers the same address and port; give each its own --advertise or --advertise-port")

// Registration is what a healthy service wants ZooKeeper to say about it.
type Registration struct {
	Service Service
	// Started is when the service became healthy.
	Started time.Time
}

// Standing is what a Registrar last saw in ZooKeeper.
type Standing struct {
	// Nodes lists our nodes, each as its directory and sequence number. The full
	// names are left out because they can hold a token.
	Nodes []string
	// Settled says that ZooKeeper has confirmed the latest wish.
	Settled bool
	// Problem is what stands in the way of that, ErrConflict or ErrDubboApplication.
	Problem error
	// Ruling is what operators' rules make of the wish.
	Ruling Ruling
	// Removed is when the address last ceased to be listed.
	Removed time.Time
}

// Registrar holds the wanted state of one address of one service, and repairs
// ZooKeeper toward it.
type Registrar struct {
	client *session.Client
	roots  Roots
	name   string
	addr   netip.AddrPort
	log    *slog.Logger
	wished chan struct{}
	// governor belongs to Run's goroutine.
	governor governor

	mu       sync.Mutex
	wish     *wish // nil until the first Want; replaced, never changed
	standing Standing
	changed  chan struct{} // closed and replaced when standing changes
}

type wish struct{ registration *Registration }

// NewRegistrar returns a Registrar that touches nothing before the first Want.
// Until then a predecessor's node stays, so a restart leaves no gap.
func NewRegistrar(client *session.Client, roots Roots, name string, addr netip.AddrPort, log *slog.Logger) *Registrar {
	return &Registrar{
		client: client, roots: roots, name: name, addr: addr, log: log,
		wished: make(chan struct{}, 1), changed: make(chan struct{}),
		governor: governor{roots: roots, addr: addr, log: log, sources: map[string]*ruleSource{}},
	}
}

// Want sets the wanted state: the given registration, or none if it is nil.
func (r *Registrar) Want(registration *Registration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.wish != nil && reflect.DeepEqual(r.wish.registration, registration) {
		return
	}
	r.wish, r.standing.Settled = &wish{registration}, false
	select {
	case r.wished <- struct{}{}:
	default:
	}
}

// Standing returns what the Registrar last saw.
func (r *Registrar) Standing() Standing {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.standing
}

// Settle waits until ZooKeeper has confirmed the latest wish. If ctx ends first,
// the error says what stood in the way.
func (r *Registrar) Settle(ctx context.Context) (Standing, error) {
	for {
		r.mu.Lock()
		standing, changed := r.standing, r.changed
		r.mu.Unlock()
		if standing.Settled {
			return standing, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			if _, err := r.client.Session(ctx); err != nil {
				return standing, err
			}
			return standing, cmp.Or(standing.Problem, errors.New("ZooKeeper did not answer in time"))
		}
	}
}

// Run reconciles until ctx ends. It leaves its nodes in place: Want(nil) and
// Settle remove them, and so does the end of the session.
func (r *Registrar) Run(ctx context.Context) {
	w := r.client.NewWatcher()
	defer w.Close()
	var last pass
	for {
		w.Take()
		var again <-chan time.Time
		r.mu.Lock()
		wish := r.wish
		r.mu.Unlock()
		if s := r.client.Current(); s != nil && wish != nil {
			before := last.own
			last = r.reconcile(ctx, s, w, wish, last)
			last.keepSurvivors(ctx, before)
			if ctx.Err() != nil {
				return
			}
			r.report(wish, last)
			again = time.After(last.pause())
		}
		last.routine = false
		select {
		case <-ctx.Done():
			return
		case <-r.wished:
		case <-w.C:
		case <-again:
			last.routine = true
		}
	}
}

// pause is how long the outcome of a pass can be trusted without an event.
func (p pass) pause() time.Duration {
	switch timeout := p.session.Timeout(); {
	case p.err != nil, p.evicted:
		return retryRefusal
	case p.conflict, p.heldBack:
		return timeout
	default:
		return 3*timeout + rand.N(3*timeout)
	}
}

func (r *Registrar) report(wish *wish, p pass) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before, next := r.standing, r.standing
	next.Settled, next.Ruling = p.err == nil && wish == r.wish, r.governor.ruling
	switch {
	case session.Transient(p.err):
	case p.err != nil:
		next.Problem = p.err
	case p.conflict:
		next.Problem = ErrConflict
	case p.heldBack:
		next.Problem = ErrDubboApplication
	default:
		next.Problem = nil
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
	r.standing = next
	close(r.changed)
	r.changed = make(chan struct{})
}
