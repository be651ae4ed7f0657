package server

import (
	"context"
	"sync"
	"sync/atomic"
)

// stage is how far the retirement of a port has come.
type stage int32

const (
	serving stage = iota
	// draining: each response ends its connection.
	draining
	// closingIdle: a connection is closed as soon as it has no request.
	closingIdle
	// cutting: open requests are given up.
	cutting
)

// client is a connection that a shutdown has to end. enter must not wait.
type client interface{ enter(stage) }

// clients is the set of a port's open connections.
type clients struct {
	mu    sync.Mutex
	open  map[client]struct{}
	stage atomic.Int32  // written with mu held
	total *atomic.Int64 // of all ports
	none  chan struct{} // made by a waiter, and closed when the set is empty
}

func (cs *clients) add(c client) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.open[c] = struct{}{}
	cs.total.Add(1)
	if now := stage(cs.stage.Load()); now != serving {
		c.enter(now)
	}
}

// remove returns when c can get no further call.
func (cs *clients) remove(c client) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.total.Add(-1)
	delete(cs.open, c)
	if len(cs.open) == 0 && cs.none != nil {
		close(cs.none)
		cs.none = nil
	}
}

func (cs *clients) enter(next stage) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if next > stage(cs.stage.Load()) {
		cs.stage.Store(int32(next))
		for c := range cs.open {
			c.enter(next)
		}
	}
}

// wait returns when no connection is open, or ctx has ended.
func (cs *clients) wait(ctx context.Context) {
	cs.mu.Lock()
	if len(cs.open) == 0 {
		cs.mu.Unlock()
		return
	}
	if cs.none == nil {
		cs.none = make(chan struct{})
	}
	none := cs.none
	cs.mu.Unlock()
	select {
	case <-none:
	case <-ctx.Done():
	}
}
