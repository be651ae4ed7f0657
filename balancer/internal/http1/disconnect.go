package http1

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// resetPollInterval is how often to look for a reset behind input that has yet to be read.
const resetPollInterval = time.Second

// disconnectWatcher notices a client that closes while it waits for a response. That
// takes a goroutine, so the caller asks for it only when a request is slow.
type disconnectWatcher struct {
	// wholeRequest says that the body has been read, so nobody else reads the connection.
	wholeRequest atomic.Bool

	mu         sync.Mutex
	pipelined  bool          // the next request has been read too
	wake, done chan struct{} // nil unless the goroutine has been started
	stopping   atomic.Bool
}

// begin needs no lock, because OnDisconnect is called only after ReadRequest.
func (w *disconnectWatcher) begin(wholeRequest, pipelined bool) {
	w.pipelined = pipelined
	w.wholeRequest.Store(wholeRequest)
}

func (w *disconnectWatcher) hasWholeRequest() bool { return w.wholeRequest.Load() }

func (w *disconnectWatcher) hasNothingToRead() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.hasWholeRequest() && !w.pipelined
}

// OnDisconnect calls notify, on another goroutine, if the client closes or resets the
// connection before Finish. A close may be only a half-close: TCP does not say. Any goroutine
// may call it, once for a request, but not at the same time as ReadRequest, Finish or Detach.
func (c *ClientConn) OnDisconnect(notify func(reset bool)) {
	w := &c.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wake, w.done = make(chan struct{}, 1), make(chan struct{})
	go c.watch(notify, w.wake, w.done)
}

func (c *ClientConn) requestEnded() {
	w := &c.watcher
	if w.hasWholeRequest() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pipelined = len(c.unread) > len(crlf)
	w.wholeRequest.Store(true)
	w.signal()
}

// signal is called with mu held.
func (w *disconnectWatcher) signal() {
	if w.wake != nil && len(w.wake) == 0 {
		w.wake <- struct{}{}
	}
}

func (c *ClientConn) watch(notify func(reset bool), wake <-chan struct{}, done chan<- struct{}) {
	defer close(done)
	for hasData := false; !c.watcher.stopping.Load(); {
		if hasData || !c.watcher.hasNothingToRead() {
			select {
			case <-wake:
			case <-time.After(resetPollInterval):
				if c.conn.IsBroken() {
					notify(true)
					return
				}
			}
		} else if state, err := c.conn.Wait(); !c.wasWoken(err) {
			hasData = state == socket.HasData
			if !hasData {
				notify(state != socket.Ended)
				return
			}
		}
	}
}

func (c *ClientConn) stopWatching() {
	w := &c.watcher
	if w.done == nil {
		return
	}
	w.mu.Lock()
	done := w.done
	w.stopping.Store(true)
	w.signal()
	w.wake, w.done = nil, nil
	w.mu.Unlock()
	c.wakeNow()
	<-done
	w.stopping.Store(false)
}
