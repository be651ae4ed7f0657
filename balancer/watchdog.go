package balancer

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

const (
	// slowAfter is how long a request runs before anything is checked. So a quick one
	// costs a single timer.
	slowAfter = 100 * time.Millisecond
	// lastChanceFactor lengthens the wait on a silent host for a request that cannot
	// move elsewhere: giving up fails it, while the network may still come back.
	lastChanceFactor = 10
	// halfClosedTimeout is how long an instance may send nothing to a client that has
	// closed its side. Such a client may have left, and TCP does not say.
	halfClosedTimeout = time.Minute
)

var (
	errResponseTimeout = errors.New("the response timeout passed")
	errUnacked         = errors.New("its host has stopped acknowledging packets")
)

func isOverdue(err error) bool {
	return errors.Is(err, errResponseTimeout) || errors.Is(err, errUnacked)
}

// watchdog is how other goroutines end the current try of an exchange: its timer, the
// upload, and those that notice a client leave or the balancer stop.
type watchdog struct {
	mu    sync.Mutex
	timer *time.Timer
	// closed is why no request of this client may go on.
	closed error
	// onSlow, unless nil, is called once for a request that has run for slowAfter.
	onSlow func()
	// hedger, unless nil, is told once of each try that is slow.
	hedger interface{ offerHedge() }

	// These describe the request.
	running, slow   bool
	responseTimeout time.Duration // 0 for none
	// ackTimeout is for a host that has vanished. Its pooled connections look sound, and
	// TCP would send on them again for a quarter of an hour.
	ackTimeout time.Duration
	halfClosed time.Time // when the client did so, or the latest progress since

	// These describe the try.
	instance              message.Instance
	awaitingHead, offered bool
	since                 time.Time // when it became the instance's turn; zero while it is the client's
	cause                 error     // of an abort
}

func (w *watchdog) start(c *call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = true
	w.slow = false
	w.halfClosed = time.Time{}
	w.responseTimeout = c.responseTimeout()
	w.ackTimeout = c.opts.ConnectTimeout
	if !c.replayable {
		w.ackTimeout *= lastChanceFactor
	}
	first := min(slowAfter, w.ackTimeout, cmp.Or(w.responseTimeout, slowAfter))
	if w.timer == nil {
		w.timer = time.AfterFunc(first, w.tick)
	} else {
		w.timer.Reset(first)
	}
}

// setResponseTimeout replaces the one that start has set. It comes before a try.
func (w *watchdog) setResponseTimeout(timeout time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.responseTimeout = timeout
	if 0 < timeout && timeout < min(slowAfter, w.ackTimeout) {
		w.timer.Reset(timeout)
	}
}

func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running = false
	w.timer.Stop()
}

// watch begins a try.
func (w *watchdog) watch(instance message.Instance, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaitingHead = true
	w.offered = false
	w.since = now
	w.setInstance(instance)
}

// adopt begins a try whose head has come already.
func (w *watchdog) adopt(instance message.Instance) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.setInstance(instance)
}

func (w *watchdog) setInstance(instance message.Instance) {
	w.instance, w.cause = instance, nil
	switch {
	case w.closed != nil:
		w.abortLocked(w.closed)
	case w.slow:
		w.check()
	}
}

// unwatch ends a try. Nothing touches its connection afterwards.
func (w *watchdog) unwatch() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.instance = nil
}

// endWait ends the timeouts of the try. It returns the cause if the try has been aborted.
func (w *watchdog) endWait() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awaitingHead = false
	return w.cause
}

// explain returns why the try was aborted, or else err.
func (w *watchdog) explain(err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return cmp.Or(w.cause, err)
}

// waitForClient stops the clock, and waitForInstance starts it from zero.
func (w *watchdog) waitForClient()   { w.setSince(time.Time{}) }
func (w *watchdog) waitForInstance() { w.setSince(time.Now()) }

func (w *watchdog) setSince(t time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = t
}

// halfClose notes that the client sends no more.
func (w *watchdog) halfClose() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.halfClosed = time.Now()
	w.check()
}

func (w *watchdog) isHalfClosed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.halfClosed.IsZero()
}

// progress notes that some of the response has been passed on.
func (w *watchdog) progress() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.halfClosed.IsZero() {
		w.halfClosed = time.Now()
	}
}

// abort ends the current try.
func (w *watchdog) abort(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.abortLocked(cause)
}

// close ends the current try and every later one.
func (w *watchdog) close(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = cause
	w.abortLocked(cause)
}

func (w *watchdog) closedBy() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.closed
}

// reopen undoes close, for the next client.
func (w *watchdog) reopen(hedger interface{ offerHedge() }, onSlow func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = nil
	w.hedger = hedger
	w.onSlow = onSlow
}

func (w *watchdog) abortLocked(cause error) {
	if w.instance != nil && w.cause == nil {
		w.cause = cause
		w.instance.Abort()
	}
}

func (w *watchdog) tick() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running && !w.slow && w.onSlow != nil {
		w.onSlow()
	}
	w.slow = true
	w.check()
}

// check aborts the try if it is overdue, or sets the time of the next check.
func (w *watchdog) check() {
	if !w.running || w.instance == nil || w.cause != nil {
		return
	}
	next, err := time.Duration(0), error(nil)
	if w.awaitingHead {
		if !w.offered && w.hedger != nil {
			w.offered = true
			w.hedger.offerHedge()
		}
		next, err = w.checkHead()
	}
	if err == nil && !w.halfClosed.IsZero() {
		w.instance.HalfClose()
		left := halfClosedTimeout - time.Since(w.halfClosed)
		next = min(left, cmp.Or(next, left))
		if left <= 0 {
			err = errHalfClosedTimeout
		}
	}
	if err != nil {
		w.abortLocked(err)
	} else if next > 0 {
		w.timer.Reset(next)
	}
}

func (w *watchdog) checkHead() (next time.Duration, err error) {
	var waited time.Duration
	if !w.since.IsZero() {
		waited = time.Since(w.since)
	}
	next = w.ackTimeout - waited
	if next <= 0 {
		if w.instance.Unacked(w.ackTimeout) {
			return 0, errUnacked
		}
		next = waited // the host still acknowledges packets, so this may be a long poll: keep waiting
	}
	if w.responseTimeout == 0 {
		return next, nil
	}
	if waited >= w.responseTimeout {
		return 0, errResponseTimeout
	}
	return min(next, w.responseTimeout-waited), nil
}
