package balancer

import (
	"errors"
	"maps"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// A frozen instance looks like a slow one until its own sidecar says that it fails its checks.
// A request that still waits on it then, and may safely be repeated, is also sent to another
// instance. The first answer wins.

// errOvertaken ends the try that has lost.
var errOvertaken = errors.New("another instance has answered first")

// hedgeRetryInterval is for a hedge that finds no budget or no instance.
const hedgeRetryInterval = time.Second

// hedge is the second try that a slow request may get.
type hedge struct {
	first *exchange
	call  call // a copy of the first's

	mu     sync.Mutex
	ended  bool
	denied bool          // by the budget
	stop   chan struct{} // closed with ended
	// second is nil until the try begins. won says that it has the head of a response.
	second *exchange
	won    bool
	// tried is a copy of the second's log, with the instance of its latest try. The first does not wait for a second that loses.
	tried  tryLog
	latest netip.AddrPort
}

// offerHedge is called by the watchdog when a try is slow.
func (x *exchange) offerHedge() {
	c := &x.call
	if !c.replayable || x.login != nil || c.retries == maxRetries || c.candidates.snapshot.FailsChecks(c.instance.addr) {
		return // the last is a try as a last resort
	}
	x.hedge = &hedge{first: x, call: *c, stop: make(chan struct{})}
	x.hedge.call.draw.Excluded = maps.Clone(c.draw.Excluded)
	x.hedge.call.tried.ended = nil
	c.cluster().addHedge(x.hedge, c.b.catalog)
}

// endHedge follows the first try's wait, and reports whether the second has won.
func (x *exchange) endHedge() (won bool) {
	h := x.hedge
	if h == nil {
		return false
	}
	x.call.cluster().removeHedge(h)
	h.mu.Lock()
	defer h.mu.Unlock()
	close(h.stop)
	h.ended = true
	if !h.won {
		x.hedge = nil
		if h.second != nil {
			h.second.watchdog.close(errOvertaken)
		}
		x.call.tried.ended = append(x.call.tried.ended, h.tried.ended...)
		if h.tried.isOpen {
			x.call.tried.ended = append(x.call.tried.ended, endedTry{addr: h.latest, took: time.Since(h.tried.began), err: errOvertaken})
		}
	}
	return h.won
}

// noteTries lets the request's record have the second's tries so far.
func (h *hedge) noteTries(second *call) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tried, h.latest = second.tried, second.instance.addr
}

// adoptHedge makes the second try's response that of the exchange.
func (x *exchange) adoptHedge() {
	second := x.hedge.second
	second.untrack()
	second.watchdog.unwatch()
	second.call.tried.ended = append(x.call.tried.ended, second.call.tried.ended...)
	x.call = second.call
	x.lease = second.lease
	x.pool = second.pool
	x.res = second.res
	x.hedge = nil
	x.watchdog.adopt(x.lease.Instance)
	x.track()
}

func (h *hedge) run() {
	second := h.begin()
	for ; second == nil; second = h.begin() {
		select {
		case <-h.stop:
			return
		case <-time.After(hedgeRetryInterval):
		}
	}
	second.watchdog.start(&second.call)
	err := second.call.run(func() *failure {
		h.noteTries(&second.call)
		return second.try()
	})
	second.watchdog.stop()
	if err != nil {
		h.noteTries(&second.call)
		return // the first try goes on
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.won = !h.ended
	if h.won {
		h.first.watchdog.abort(errOvertaken)
	} else {
		second.release()
		second.call.endTry(time.Now(), endedTry{err: errOvertaken})
	}
}

// begin returns the exchange for the second try, or nil if there can be none now. A client
// that has closed has probably left, and is not worth a retry.
func (h *hedge) begin() *exchange {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.call
	now := time.Now()
	c.now = now
	snap := c.b.catalog.Snapshot(c.cluster().name)
	if h.ended || h.first.watchdog.isHalfClosed() || snap == nil || !snap.FailsChecks(c.instance.addr) {
		return nil
	}
	c.name = strings.Clone(c.name)
	c.request.Lane = strings.Clone(c.request.Lane)
	c.exclude()
	c.instance = c.redraw(now)
	if c.instance == nil || c.candidates.snapshot.FailsChecks(c.instance.addr) || !h.spendRetry(&c, now) {
		return nil
	}
	c.cluster().retries.Add(1)
	c.cluster().hedged.Add(1)
	// The request is copied, because this try may outlast the client's buffer.
	h.second = &exchange{port: h.first.port, client: noClient{}, request: request{req: h.first.req.Clone(), call: c}}
	h.second.showCallToRules()
	h.second.upload.start = message.Piece{Last: true}
	h.second.upload.begun = true
	return h.second
}

// spendRetry lets hedges that have to wait take only half of the budget. They could otherwise
// keep it empty for minutes, and a crash would then fail its GETs.
func (h *hedge) spendRetry(c *call, now time.Time) bool {
	if !h.denied {
		h.denied = !c.spendRetry(now, true)
		return !h.denied
	}
	if !c.cluster().pick.SpendRetry(now, 50) {
		return false
	}
	c.retries++
	return true
}

// noClient drops the interim responses of a second try.
type noClient struct{ message.Client }

func (noClient) Respond(*message.Response, message.Piece) error { return nil }

func (c *cluster) addHedge(h *hedge, services *catalog.Catalog) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hedges[h] = struct{}{}
	if snap := services.Snapshot(c.name); snap != nil {
		c.startIfDue(h, snap)
	}
}

func (c *cluster) removeHedge(h *hedge) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.hedges, h)
}

// startIfDue is called with mu held.
func (c *cluster) startIfDue(h *hedge, snap *catalog.Snapshot) {
	if snap.FailsChecks(h.call.instance.addr) {
		delete(c.hedges, h)
		c.owner.hedging.Go(h.run)
	}
}
