package coordination

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/base/wait"
	"github.com/zksidecar/zksidecar/session"
)

var (
	errUnconfirmed = errors.New("ZooKeeper did not confirm it in time")
	errReleased    = errors.New("it was released")
)

// HeldLock is a Lock that has been acquired. It renews itself until it is lost or released.
type HeldLock struct {
	lockNode *lockNode
	fence    int64
	renewed  chan struct{}
	cancel   context.CancelCauseFunc
	ended    chan struct{}

	mu       sync.Mutex // guards the rest
	validity validity
	err      error
}

// startHolding has the quorum confirm a lock node that is first, and keeps renewing it.
func startHolding(ctx context.Context, ln *lockNode, deadline time.Time) (*HeldLock, error) {
	h := &HeldLock{lockNode: ln, renewed: make(chan struct{}, 1), ended: make(chan struct{})}
	// Sequence numbers start again when the directory is made again. Zxids do not.
	node, err := session.Retry(func() (session.Node, error) { return ln.s.Stat(ctx, ln.node) })
	if errors.Is(err, session.ErrNoNode) {
		return nil, errRemoved
	}
	if err != nil {
		return nil, err
	}
	offset, _, err := readOffset(ctx, ln.s)
	if err != nil {
		return nil, err
	}
	h.fence = node.Czxid + offset
	for {
		sent, err := h.confirm(ctx)
		if err != nil {
			return nil, err
		}
		h.validity = newValidity(ln.s.Timeout(), sent)
		// A slow confirmation leaves too little time for the next.
		if time.Until(h.validity.stopAt()) > 2*h.validity.pause() {
			break
		}
		if !deadline.IsZero() && time.Now().After(deadline) {
			return nil, ErrTimeout
		}
	}
	ctx, h.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	go h.keep(ctx)
	return h, nil
}

// Fence is greater than that of every earlier holder. A store that refuses a
// lower fence than it has seen is safe from a holder that was paused.
func (h *HeldLock) Fence() int64 { return h.fence }

// Session is the one that the lock depends on.
func (h *HeldLock) Session() *session.Session { return h.lockNode.s }

// Done is closed when work under the lock must stop. It stays closed.
func (h *HeldLock) Done() <-chan struct{} { return h.ended }

// Renewed receives when the Deadlines have moved.
func (h *HeldLock) Renewed() <-chan struct{} { return h.renewed }

// Deadlines says when work must be told to stop, and when it must be over, if no
// further renewal is confirmed. The session cannot expire before either.
func (h *HeldLock) Deadlines() (stop, kill time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.validity.stopAt(), h.validity.killAt()
}

// Err is nil while the lock is held, and then an ErrLost with the cause. It reads
// the clock, so after a pause it is right even before Done is closed.
func (h *HeldLock) Err() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.check()
}

// Release lets the next waiter acquire the lock, so the work must be over. It is needed
// for a lost lock too, whose session may have survived. It tries until the node
// is gone, the session is lost or ctx ends.
func (h *HeldLock) Release(ctx context.Context) error {
	h.cancel(errReleased)
	<-h.ended
	return h.lockNode.leave(ctx)
}

func (h *HeldLock) keep(ctx context.Context) {
	defer close(h.ended)
	for h.record(h.renew(ctx)) {
		select {
		case h.renewed <- struct{}{}:
		default:
		}
	}
}

func (h *HeldLock) renew(ctx context.Context) (sent time.Time, err error) {
	h.mu.Lock()
	validity := h.validity
	h.mu.Unlock()
	ctx, cancel := context.WithDeadlineCause(ctx, validity.stopAt(), errUnconfirmed)
	defer cancel()
	if wait.Sleep(ctx, validity.pause()) {
		sent, err = h.confirm(ctx)
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return sent, err
}

// confirm checks our node with a request that needs the quorum.
func (h *HeldLock) confirm(ctx context.Context) (sent time.Time, err error) {
	_, err = session.Retry(func() (session.Stat, error) {
		sent = time.Now()
		return h.lockNode.s.Multi(ctx, session.CheckOp(h.lockNode.node, session.AnyVersion))
	})
	if errors.Is(err, session.ErrNoNode) {
		err = errRemoved
	}
	return sent, err
}

// record takes the result of a renewal, and reports whether the lock is still held.
func (h *HeldLock) record(sent time.Time, err error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		h.lose(err)
	}
	if h.check() != nil {
		return false
	}
	h.validity.renew(sent)
	return true
}

// check is Err for a caller that holds mu.
func (h *HeldLock) check() error {
	if !time.Now().Before(h.validity.stopAt()) {
		h.lose(errUnconfirmed)
	}
	return h.err
}

func (h *HeldLock) lose(cause error) {
	if h.err == nil {
		h.err = fmt.Errorf("%w %s: %w", ErrLost, h.lockNode.Path, cause)
		h.validity.endAt(time.Now())
	}
}
