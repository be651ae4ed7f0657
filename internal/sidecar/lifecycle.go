package sidecar

import (
	"context"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/zksidecar/zksidecar/internal/admin"
	"github.com/zksidecar/zksidecar/internal/api"
)

// phase is how far a process has come. It goes back only if a new process dies on trial:
//
//	starting -> serving -> stopping
//	                   <-> retiring
type phase int

const (
	// starting accepts nothing yet. It may be taking over from another process.
	starting phase = iota
	// serving is the only phase that allows a reload or an upgrade.
	serving
	// stopping takes the services out. It still serves, and takes operators' commands.
	stopping
	// retiring has handed over to a new process, and finishes what it had open.
	retiring
)

// refusals gives the answer to a reload or an upgrade in each phase that allows none.
var refusals = map[phase]error{
	starting: api.Errorf(http.StatusServiceUnavailable, "nothing is changed, because the sidecar is starting"),
	stopping: api.Errorf(http.StatusServiceUnavailable, "nothing is changed, because the sidecar is stopping"),
	retiring: admin.ErrHandedOver,
}

// lifecycle is the phase of the process, and the lifetime of its parts.
type lifecycle struct {
	// ctx ends when the parts are to stop. running counts them.
	ctx     context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	term    atomic.Pointer[term]

	// changing allows one reload or upgrade at a time. It is taken before mu.
	changing sync.Mutex
	// mu guards the rest. Work that depends on the phase holds it for reading.
	mu        sync.RWMutex
	phase     phase
	successor *successor // nil unless the phase is retiring
}

// term is a time in which this process is in charge.
type term struct {
	ctx    context.Context
	resign context.CancelFunc
	// tidying is for what the duties clear away after the term. It ends if the process is to serve again.
	tidying     context.Context
	stopTidying context.CancelFunc
}

func newLifecycle() *lifecycle {
	l := &lifecycle{}
	l.ctx, l.end = context.WithCancel(context.Background())
	l.beginTerm()
	return l
}

func (l *lifecycle) beginTerm() {
	ctx, resign := context.WithCancel(l.ctx)
	tidying, stopTidying := context.WithCancel(l.ctx)
	l.term.Store(&term{ctx, resign, tidying, stopTidying})
}

// inCharge ends with ctx, or earlier when the phase becomes retiring.
func (l *lifecycle) inCharge() context.Context { return l.term.Load().ctx }

// enter begins the phase serving or stopping, unless the process is retiring.
func (l *lifecycle) enter(next phase) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.phase = max(l.phase, next)
}

// handOver begins the phase retiring if commit succeeds. Commands, reloads and a stop wait for
// the outcome.
func (l *lifecycle) handOver(commit func() (*successor, error)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.phase != serving {
		return refusals[l.phase]
	}
	next, err := commit()
	if err != nil {
		return err
	}
	l.phase = retiring
	l.successor = next
	l.term.Load().resign()
	return nil
}

// takeBack returns from retiring to serving if resume succeeds. Commands wait for the outcome.
func (l *lifecycle) takeBack(resume func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := resume(); err != nil {
		return err
	}
	l.phase = serving
	l.successor = nil
	l.beginTerm()
	return nil
}

// whileServing makes a change of the settings, during which the phase stays serving.
func (l *lifecycle) whileServing(change func() error) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.phase != serving {
		return refusals[l.phase]
	}
	return change()
}

// whileInCharge runs an operator's command, during which no other process takes over.
func (l *lifecycle) whileInCharge(command func() error) error {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.phase == retiring {
		return refusals[l.phase]
	}
	return command()
}

// next is the process that has taken over, or nil. During a commit it waits for the outcome.
func (l *lifecycle) next() *successor {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.successor
}

// successorAdmin is the local API of next, or zero.
func (l *lifecycle) successorAdmin() netip.AddrPort {
	if next := l.next(); next != nil {
		return next.admin
	}
	return netip.AddrPort{}
}
