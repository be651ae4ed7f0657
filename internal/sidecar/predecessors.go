package sidecar

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/internal/handover"
)

// predecessors is what a process knows of those that it has replaced.
type predecessors struct {
	// hadRead says that one of them has read the registry.
	hadRead atomic.Bool
	// trial is nil unless the last one has offered to serve again.
	trial atomic.Pointer[trial]
	// offer is what the last one has sent, until it is used.
	offer handover.Offer

	mu       sync.Mutex // guards the rest
	draining []handover.Predecessor
	// waiting says that the last one keeps its session until we tell it. told is when that ended.
	waiting bool
	told    time.Time
}

func (p *predecessors) inherit(draining []handover.Predecessor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draining = draining
	p.waiting = true
}

func (p *predecessors) setTold() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = false
	p.told = time.Now()
}

// noneWaits reports whether no earlier process keeps its session for us.
func (p *predecessors) noneWaits() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.waiting
}

func (p *predecessors) awaitTold(ctx context.Context) (time.Time, error) {
	if !awaitTrue(ctx, p.noneWaits) {
		return time.Time{}, errors.New("the process before the upgrade still lists its earlier address")
	}
	return p.told, nil // it no longer changes
}

// running lists those that have yet to exit.
func (p *predecessors) running() []handover.Predecessor {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draining = slices.DeleteFunc(p.draining, handover.Predecessor.Exited)
	return slices.Clone(p.draining)
}

func (p *predecessors) sockets() (sockets []string) {
	for _, earlier := range p.running() {
		sockets = append(sockets, earlier.Socket)
	}
	return sockets
}
