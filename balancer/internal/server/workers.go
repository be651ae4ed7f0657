package server

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	maxIdleWorkers = 64
	// workerIdleTime is short, so that a burst leaves no goroutines behind.
	workerIdleTime = 500 * time.Millisecond
)

// Workers runs functions on goroutines that it keeps. A new goroutine has to grow its stack,
// which is a twentieth of the cost of a connection that carries one request.
type Workers struct {
	tasks chan func()
	stop  <-chan struct{}
	idle  atomic.Int32
}

func newWorkers(running context.Context) *Workers {
	return &Workers{tasks: make(chan func()), stop: running.Done()}
}

// Go starts a task, and never waits.
func (w *Workers) Go(task func()) {
	select {
	case w.tasks <- task:
	default:
		go w.run(task)
	}
}

func (w *Workers) run(task func()) {
	idle := time.NewTimer(workerIdleTime)
	defer idle.Stop()
	for task != nil {
		task()
		task = nil
		if w.idle.Add(1) <= maxIdleWorkers {
			idle.Reset(workerIdleTime)
			select {
			case task = <-w.tasks:
			case <-idle.C:
			case <-w.stop:
			}
		}
		w.idle.Add(-1)
	}
}
