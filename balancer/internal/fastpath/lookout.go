package fastpath

import (
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// Watch says what to do about a request that takes a while. Most are over before
// that, and are spared a goroutine. The functions are called on another one.
type Watch struct {
	After time.Duration
	// Slow is called once the request has run for After.
	Slow func()
	// Gone is called if the client leaves from then on.
	Gone func()
}

// lookout keeps the Watch on one connection.
type lookout struct {
	Watch
	conn *socket.Conn

	timer    *time.Timer
	stopping atomic.Bool
	ended    chan struct{} // gets a value for each watch that began
}

func (l *lookout) start() {
	if l.timer == nil {
		l.ended = make(chan struct{}, 1)
		l.timer = time.AfterFunc(l.After, l.watch)
		return
	}
	l.timer.Reset(l.After)
}

// stop reports whether the watch had begun, which leaves the read deadline expired.
func (l *lookout) stop() bool {
	if l.timer.Stop() {
		return false
	}
	l.stopping.Store(true)
	_ = l.conn.SetReadDeadline(time.Unix(1, 0)) // if it is closed, the watch has ended
	<-l.ended
	l.stopping.Store(false)
	return true
}

func (l *lookout) watch() {
	defer func() { l.ended <- struct{}{} }()
	l.Slow()
	for {
		// Any deadline but stop's was meant for the wait between requests.
		if _ = l.conn.SetReadDeadline(time.Time{}); l.stopping.Load() {
			return
		}
		state, err := l.conn.Wait()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		}
		if state == socket.Closed {
			l.Gone()
		}
		return // a client that has sent its next request is still there
	}
}
