package balancer

import (
	"errors"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

var (
	errResponseTimeout = errors.New("the response timeout passed")
	errUnheard         = errors.New("its host has stopped acknowledging packets")
)

// lastChanceFactor stretches the wait on a silent host for a request that cannot
// move elsewhere: giving up fails it, while the network may yet come back.
const lastChanceFactor = 10

func isOverdue(err error) bool {
	return errors.Is(err, errResponseTimeout) || errors.Is(err, errUnheard)
}

// patience judges a try that has waited so long for a response on conn. It returns
// an error to give up with, or else how long to wait before asking again.
//
// A host that vanishes leaves pooled connections that look sound, and TCP would
// retransmit on them for a quarter of an hour. They get the connect timeout too.
func (c *call) patience(conn *socket.Conn, waited time.Duration) (time.Duration, error) {
	limit, silence := c.b.opts.ResponseTimeout, c.b.opts.ConnectTimeout
	if !c.replayable {
		silence *= lastChanceFactor
	}
	more := silence - waited
	if more <= 0 {
		more = waited // the host has answered for itself, so a long poll is left in peace
	}
	switch {
	case limit > 0 && waited >= limit:
		return 0, errResponseTimeout
	case waited >= silence && conn.Unheard(silence):
		return 0, errUnheard
	case limit > 0:
		return min(more, limit-waited), nil
	default:
		return more, nil
	}
}

// watchdog ends a try when the call's patience does. It serves one try at a time, and
// runs no timer unless it is awake.
type watchdog struct {
	// abort is called on another goroutine, and must make the try return.
	abort func(cause error)
	// upload, if set, is the request's body, whose delays are the client's.
	upload *upload

	mu      sync.Mutex
	awake   bool
	timer   *time.Timer
	call    *call // nil unless armed
	conn    *socket.Conn
	since   time.Time
	verdict error
}

func (w *watchdog) arm(c *call, conn *socket.Conn, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.call, w.conn, w.since, w.verdict = c, conn, now, nil
	if w.awake {
		w.judge(0)
	}
}

// disarm returns the cause if the try was aborted. It will not be after that.
func (w *watchdog) disarm() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.awake && w.timer != nil {
		w.timer.Stop()
	}
	w.call, w.conn = nil, nil
	return w.verdict
}

func (w *watchdog) wake() {
	w.setAwake(true)
	w.check()
}

func (w *watchdog) setAwake(awake bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awake = awake
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.awake || w.call == nil || w.verdict != nil {
		return
	}
	waited := time.Since(w.since)
	if w.upload != nil {
		waited = min(waited, w.upload.idle())
	}
	w.judge(waited)
}

// judge aborts the try, or sets the time of the next check.
func (w *watchdog) judge(waited time.Duration) {
	var more time.Duration
	switch more, w.verdict = w.call.patience(w.conn, waited); {
	case w.verdict != nil:
		w.abort(w.verdict)
	case w.timer == nil:
		w.timer = time.AfterFunc(more, w.check)
	default:
		w.timer.Reset(more)
	}
}
