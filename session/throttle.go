package session

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"time"
)

// An overloaded server answers "throttled" in place of running a request
// (zookeeper.throttled_op_wait_time), so even a write is safe to send again.

// retryPauses stay far below the session timeout, so that a lock's renewal gets several tries.
func retryPauses(sessionTimeout time.Duration) Backoff {
	return Backoff{Limit: min(time.Second, sessionTimeout/10)}
}

// awaitAccepted is await, repeated for as long as the server throttles the request.
func awaitAccepted[T any](ctx context.Context, s *Session, request func() (T, error)) (T, error) {
	return whileThrottled(ctx, s, func() (T, error) { return await(ctx, s, request) })
}

func whileThrottled[T any](ctx context.Context, s *Session, try func() (T, error)) (T, error) {
	for pauses := retryPauses(s.Timeout()); ; {
		value, err := try()
		if !hasCode(err, codeThrottled) {
			return value, err
		}
		s.client.noteThrottled()
		select {
		case <-time.After(pauses.Next()):
		case <-s.ctx.Done():
			return value, ErrLost
		case <-ctx.Done():
			return value, ctx.Err()
		}
	}
}

var errThrottled = errors.New("it is overloaded and throttles our requests")

// noteThrottled warns at most once a minute, and says why a session is slow to start.
func (c *Client) noteThrottled() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.status.State != Connected {
		c.status.Problem = errThrottled
	}
	if time.Since(c.throttleWarned) > time.Minute {
		c.throttleWarned = time.Now()
		c.log.Warn("ZooKeeper is overloaded and throttles requests; sending them again", "zk", c.opts.Ensemble.String())
	}
}

// watchRestores keeps the setWatches requests of one connection until they are
// answered. The library sends them after a reconnect and ignores a failure, which
// would leave the session without its watches.
type watchRestores struct {
	mu    sync.Mutex
	byXid map[uint32]*watchRestore
}

type watchRestore struct {
	frame  []byte
	pauses Backoff
}

// sent looks at a request frame: length, xid, operation and body.
func (r *watchRestores) sent(frame []byte, sessionTimeout time.Duration) {
	if len(frame) < 12 || binary.BigEndian.Uint32(frame[8:]) != opSetWatches {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byXid == nil {
		r.byXid = map[uint32]*watchRestore{}
	}
	r.byXid[binary.BigEndian.Uint32(frame[4:])] = &watchRestore{bytes.Clone(frame), retryPauses(sessionTimeout)}
}

// answered looks at a reply's header, and returns the request to send again, if any.
func (r *watchRestores) answered(header []byte) *watchRestore {
	xid := binary.BigEndian.Uint32(header[replyXidOffset:])
	r.mu.Lock()
	defer r.mu.Unlock()
	restore := r.byXid[xid]
	if restore == nil || int32(binary.BigEndian.Uint32(header[replyCodeOffset:])) != codeThrottled {
		delete(r.byXid, xid)
		return nil
	}
	return restore
}
