package registrar

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// When a container dies, the next one may get its address at once, and serve another service on the
// same port. The dead one's nodes stay until its session expires, and callers remember it for longer.
//
// So each sidecar keeps a node that names its services at an address. The node is persistent, and
// outlasts a crash. A sidecar that is new at the address adds its own, and those that
// are alive answer by writing theirs again. It then takes the services of those that did not answer
// out of the registry, and leaves a mark that tells callers to forget them.
const (
	// answerTime is how long a live sidecar has to answer. One that is later registers again.
	answerTime = 700 * time.Millisecond
	// keepReplacedMark is for the callers that have lost ZooKeeper, and still know the instance.
	keepReplacedMark = 10 * time.Minute
)

// Occupants keeps this process's nodes for the addresses of its services.
type Occupants struct {
	client *session.Client
	layout registry.Layout
	log    *slog.Logger
	warn   sync.Once
	// lifetime is occupantLifetime.
	lifetime time.Duration

	mu        sync.Mutex
	byAddress map[registry.Address]*occupant
}

// occupant is this process at one address.
type occupant struct {
	*Occupants
	addr     registry.Address
	name     string   // of its node
	services []string // guarded by Occupants.mu; may repeat
	watcher  *session.Watcher
	stop     func()
	kept     atomic.Bool // see Keep

	// The rest belongs to run's goroutine. others says of each node whether we have answered it.
	others  session.DirCache[*bool]
	written []string
	// renewAt is when our node is to be written again, so that no sweep takes it.
	renewAt  time.Time
	sweeping sync.WaitGroup
	// joined is the zxid at which our node was first created, and zero before that.
	joined int64
	// judgeAt is when the others must have answered. It is zero when that is not awaited.
	judgeAt time.Time
}

type occupantData struct {
	Services []string `json:"services"`
}

// NewOccupants returns an Occupants that has no address.
func NewOccupants(client *session.Client, layout registry.Layout, log *slog.Logger) *Occupants {
	return &Occupants{client: client, layout: layout, log: log, lifetime: occupantLifetime, byAddress: map[registry.Address]*occupant{}}
}

// Add says that a service of this process is at an address, until remove is called.
func (all *Occupants) Add(service string, addr registry.Address) (remove func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	o := all.byAddress[addr]
	if o == nil {
		o = all.start(addr)
		all.byAddress[addr] = o
	}
	o.services = append(o.services, service)
	o.watcher.Notify(o.others.Path)
	return func() {
		if o.remove(service) {
			o.stop()
		}
	}
}

// Keep makes the node of an address outlast its services, whose own nodes are left in the registry.
func (all *Occupants) Keep(addr registry.Address) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if o := all.byAddress[addr]; o != nil {
		o.kept.Store(true)
	}
}

func (all *Occupants) start(addr registry.Address) *occupant {
	o := &occupant{Occupants: all, addr: addr, name: rand.Text(), watcher: all.client.NewWatcher()}
	o.others = session.DirCache[*bool]{Path: all.layout.Occupants(addr), Parse: func(string) *bool { return new(false) }}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { o.run(ctx) })
	o.stop = func() {
		cancel()
		running.Wait()
	}
	return o
}

// remove reports whether that was the last service at the address.
func (o *occupant) remove(service string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	i := slices.Index(o.services, service)
	o.services = slices.Delete(o.services, i, i+1)
	o.watcher.Notify(o.others.Path)
	if len(o.services) == 0 {
		delete(o.byAddress, o.addr)
	}
	return len(o.services) == 0
}

func (o *occupant) ownServices() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(o.services)))
}

func (o *occupant) path() string { return o.others.Path + "/" + o.name }

func (o *occupant) run(ctx context.Context) {
	defer o.watcher.Close()
	defer holdSocket(o.name)()
	defer o.leave()
	defer o.sweeping.Wait()
	retry := session.Backoff{Limit: time.Minute}
	for {
		if o.watcher.Take().Everything && !o.judgeAt.IsZero() {
			o.judgeAt = time.Now().Add(o.client.Status().Timeout / 2) // the others are reconnecting too
		}
		var again <-chan time.Time
		if s := o.client.Current(); s != nil {
			if err := o.repair(ctx, s); err != nil {
				again = time.After(retry.Next())
				o.report(ctx, err)
			} else if !o.judgeAt.IsZero() {
				again = time.After(time.Until(o.judgeAt))
			} else {
				again = time.After(max(time.Until(o.renewAt), answerTime))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-o.watcher.C:
		case <-again:
		}
	}
}

func (o *occupant) report(ctx context.Context, err error) {
	if !session.Transient(err) && !lostRace(err) && ctx.Err() == nil {
		o.warn.Do(func() {
			o.log.Warn("cannot tell callers of an earlier service at this address that it has gone", "address", o.addr, "cause", err)
		})
	}
}

// leave deletes our node. If that fails, the next sidecar at the address does it, or a sweep.
func (o *occupant) leave() {
	if s := o.client.Current(); s != nil && !o.kept.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.Delete(ctx, o.path(), session.AnyVersion)
	}
}

// repair keeps our node true, answers each newcomer, and judges the others when it is time.
func (o *occupant) repair(ctx context.Context, s *session.Session) error {
	if err := o.others.Refresh(ctx, session.Round{Session: s, Watcher: o.watcher}); err != nil {
		return err
	}
	services := o.ownServices()
	_, exists := o.others.Children[o.name]
	due := !exists || !slices.Equal(services, o.written) || !time.Now().Before(o.renewAt)
	for name, answered := range o.others.Children {
		due = due || !*answered && name != o.name
	}
	if due && len(services) > 0 {
		if err := o.write(ctx, s, services, exists); err != nil {
			return err
		}
	}
	if o.joined == 0 {
		node, err := s.Stat(ctx, o.path())
		if err != nil {
			return err
		}
		o.joined = node.Czxid
		o.judgeAt = time.Now().Add(answerTime)
	}
	if o.judgeAt.IsZero() || time.Now().Before(o.judgeAt) {
		return nil
	}
	err := o.replaceDead(ctx, s)
	if !session.Inconclusive(err) {
		o.judgeAt = time.Time{}
	}
	return err
}

func (o *occupant) write(ctx context.Context, s *session.Session, services []string, exists bool) (err error) {
	data, _ := json.Marshal(occupantData{services}) // strings cannot fail
	if exists {
		_, err = s.Set(ctx, o.path(), data, session.AnyVersion)
	} else {
		err = o.create(ctx, s, data)
	}
	if err != nil {
		o.others.Invalidate()
		return err
	}
	o.written = services
	o.renewAt = time.Now().Add(o.lifetime / 4)
	o.sweeping.Go(func() {
		if own, err := s.Stat(ctx, o.path()); err == nil {
			o.sweep(ctx, s, time.UnixMilli(own.Mtime))
		}
	})
	for _, answered := range o.others.Children {
		*answered = true
	}
	return nil
}

// create makes only the address's own directory a container, which ZooKeeper removes after its last child.
func (o *occupant) create(ctx context.Context, s *session.Session, data []byte) error {
	if !o.others.Exists() {
		if err := ensurePersistent(ctx, s, registry.AddressesRoot); err != nil {
			return err
		}
	}
	_, err := s.Create(ctx, o.path(), session.Spec{Kind: session.Persistent, Parents: session.Container, Data: data})
	return err
}

// ensurePersistent makes a directory whose data keeps a sweep from taking it.
func ensurePersistent(ctx context.Context, s *session.Session, dir string) error {
	if _, err := s.Stat(ctx, dir); !errors.Is(err, session.ErrNoNode) {
		return err
	}
	return createPersistent(ctx, s, dir, `{"version":1}`)
}
