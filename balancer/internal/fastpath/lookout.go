package fastpath

import (
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// lookoutAfter is how long a request runs before we look out for the client's
// leaving. Most are over by then, and are spared a goroutine.
const lookoutAfter = 100 * time.Millisecond

// lookout notices a client that leaves while its request is being served.
type lookout struct {
	conn *socket.Conn
	gone func()

	timer    *time.Timer
	stopping atomic.Bool
	ended    chan struct{} // gets a value for each watch that began
}

func (l *lookout) start() {
	if l.timer == nil {
		l.ended = make(chan struct{}, 1)
		l.timer = time.AfterFunc(lookoutAfter, l.watch)
		return
	}
	l.timer.Reset(lookoutAfter)
}

// stop may leave the connection with an expired read deadline.
func (l *lookout) stop() {
	if l.timer.Stop() {
		return
	}
	l.stopping.Store(true)
	_ = l.conn.SetReadDeadline(time.Unix(1, 0)) // if it is closed, the watch has ended
	<-l.ended
	l.stopping.Store(false)
}

func (l *lookout) watch() {
	defer func() { l.ended <- struct{}{} }()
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
			l.gone()
		}
		return // a client that has sent its next request is still there
	}
}
