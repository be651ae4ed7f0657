package balancer

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// errInstanceLeft ends a tunnel or a request under the policy close-on-leave.
var errInstanceLeft = errors.New("it has left the registry")

// aborter is a tunnel or a request. After abort has returned, it sends nothing more.
type aborter interface{ abort(cause error) }

// openStreams holds a service's tunnels and streams by instance, and closes those to an instance
// that has left: after the policy's close-on-leave, or at once if the service is exclusive. The
// exception is a primary that only fails its checks, while nobody takes over.
// It sees each snapshot before any call uses that, so nothing is open to the old primary
// when the first connection to the new one is made.
type openStreams struct {
	log *slog.Logger

	mu     sync.Mutex // held while aborting, so that nothing is aborted after remove
	latest *catalog.Snapshot
	groups map[netip.AddrPort]*streamGroup
}

// streamGroup is what is open to one instance.
type streamGroup struct {
	streams   map[aborter]struct{}
	exclusive bool
	left      time.Time   // zero while the instance is listed
	timer     *time.Timer // nil unless it is waiting for close-on-leave
}

// update takes in a snapshot, unless it has seen a later one.
func (o *openStreams) update(snap *catalog.Snapshot) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.latest == nil || snap.Index > o.latest.Index {
		o.latest = snap
		o.closeDue()
	}
}

// add holds a stream to an instance that was drawn from a snapshot. If the instance has left
// since, the stream may be aborted at once.
func (o *openStreams) add(stream aborter, addr netip.AddrPort, drawnFrom *catalog.Snapshot) {
	o.mu.Lock()
	defer o.mu.Unlock()
	group := o.groups[addr]
	if group == nil {
		group = &streamGroup{streams: map[aborter]struct{}{}, exclusive: drawnFrom.HasPrimary()}
		o.groups[addr] = group
	}
	group.streams[stream] = struct{}{}
	if drawnFrom != o.latest {
		o.closeDue()
	}
}

// remove does nothing if o is nil.
func (o *openStreams) remove(stream aborter, addr netip.AddrPort) {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if group := o.groups[addr]; group != nil {
		// An empty group stays until the next snapshot, so a busy instance needs no new one each time.
		delete(group.streams, stream)
		if len(group.streams) == 0 {
			group.stopTimer()
		}
	}
}

// closeDue compares every group with the latest snapshot. The caller holds mu.
func (o *openStreams) closeDue() {
	if len(o.groups) == 0 {
		return
	}
	listed := make(map[netip.AddrPort]bool, len(o.groups))
	for i := range o.latest.Endpoints {
		if addr := o.latest.Endpoints[i].Addr; o.groups[addr] != nil {
			listed[addr] = true
		}
	}
	listed[toFallback] = o.latest.FallsBack()
	now, delay := time.Now(), o.latest.Policy.CloseOnLeave
	for addr, group := range o.groups {
		group.stopTimer()
		if len(group.streams) == 0 {
			delete(o.groups, addr)
			continue
		}
		if listed[addr] {
			group.left = time.Time{}
			group.exclusive = o.latest.HasPrimary()
			continue
		}
		if group.left.IsZero() {
			group.left = now
		}
		switch {
		case group.exclusive && addr != o.latest.FailingPrimary, o.latest.HasPrimary(), delay != nil && now.Sub(group.left) >= *delay:
			for stream := range group.streams {
				stream.abort(errInstanceLeft)
			}
			delete(o.groups, addr)
			o.logClosed(addr, len(group.streams))
		case delay != nil:
			group.timer = time.AfterFunc(*delay-now.Sub(group.left), func() {
				o.mu.Lock()
				defer o.mu.Unlock()
				o.closeDue()
			})
		}
	}
}

func (o *openStreams) logClosed(addr netip.AddrPort, count int) {
	if addr == toFallback {
		o.log.Info("closed the connections to a fallback that is no longer in use", "service", o.latest.Name, "connections", count)
		return
	}
	o.log.Info("closed the connections to an instance that has left", "service", o.latest.Name, "instance", addr, "connections", count)
}

func (g *streamGroup) stopTimer() {
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
}

// closesOnLeave reports whether even a short request must be held in openStreams.
func closesOnLeave(snap *catalog.Snapshot) bool {
	return snap.Policy.CloseOnLeave != nil || snap.HasPrimary()
}

// track adds the current try to openStreams, once. A last resort has left already, and
// was chosen in spite of that.
func (x *exchange) track() {
	if c := &x.call; !x.tracked && !c.candidates.isLastResort {
		x.tracked = true
		c.cluster().streams.add(&x.watchdog, c.instance.addr, c.candidates.snapshot)
		x.trackedByNamed = c.addToFallback(&x.watchdog)
	}
}

func (x *exchange) untrack() {
	if x.tracked {
		x.tracked = false
		x.call.cluster().streams.remove(&x.watchdog, x.call.instance.addr)
		x.trackedByNamed.remove(&x.watchdog, toFallback)
	}
}

// tunnelConn is the instance's side of a tunnel, from the start of its dial.
type tunnelConn struct {
	streams *openStreams
	// ofNamed is nil unless the instance is that of a fallback.
	ofNamed    *openStreams
	addr       netip.AddrPort
	cancelDial context.CancelFunc

	mu      sync.Mutex
	conn    *socket.Conn // nil during the dial
	aborted error
}

// dialTunnel connects to the call's current instance. The result must be released.
func (c *call) dialTunnel() (*tunnelConn, error) {
	ctx, cancel := context.WithCancel(c.b.running)
	defer cancel()
	t := &tunnelConn{streams: &c.cluster().streams, addr: c.instance.addr, cancelDial: cancel}
	t.streams.add(t, t.addr, c.candidates.snapshot)
	t.ofNamed = c.addToFallback(t)
	if err := t.dialed(c.b.clusters.dialer.Dial(ctx, t.addr, c.cluster().usage)); err != nil {
		t.release()
		return nil, err
	}
	return t, nil
}

func (t *tunnelConn) dialed(conn *socket.Conn, err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.aborted == nil {
		t.conn = conn
		return err
	}
	if err == nil {
		conn.Reset()
	}
	return t.aborted
}

// abort resets the instance's side. socket.Join then resets the client's.
func (t *tunnelConn) abort(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.aborted = cause
	t.cancelDial()
	if t.conn != nil {
		t.conn.Reset()
	}
}

func (t *tunnelConn) release() {
	t.streams.remove(t, t.addr)
	t.ofNamed.remove(t, toFallback)
}
