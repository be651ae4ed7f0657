package server

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/limit"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

const (
	// minIdleTime spares a client that is between two requests.
	minIdleTime = 100 * time.Millisecond
	// closedPart is the part of the idle clients that is closed at once. Finding them visits all clients.
	closedPart = 32
)

// The values of idleState.since that are not times.
const (
	busy           = -1
	closedWhenIdle = -2
)

var processStart = time.Now()

// idleState says since when a client has had no request. One whose request has only begun
// to arrive is idle too.
type idleState struct {
	limiter *limit.Limiter
	since   atomic.Int64 // after processStart
}

// setIdle follows the accept, and each setBusy that has succeeded.
func (s *idleState) setIdle(now time.Time) {
	s.since.Store(int64(now.Sub(processStart)))
	s.limiter.AddIdleClients(1)
}

// setBusy fails if the connection is being closed, and must serve no request.
func (s *idleState) setBusy() (ok bool) { return s.leave(s.since.Load(), busy) }

// leave ends the idle time that began at since, unless that has ended already.
func (s *idleState) leave(since, next int64) (ok bool) {
	ok = since >= 0 && s.since.CompareAndSwap(since, next)
	if ok {
		s.limiter.AddIdleClients(-1)
	}
	return ok
}

// idleClient is a client as it was found.
type idleClient struct {
	*http1Client
	since int64
}

// CloseIdleClients closes a few of the connections that have been without a request for longest.
func (s *Server) CloseIdleClients() {
	found := s.clientsIdleSince(int64(time.Since(processStart) - minIdleTime))
	slices.SortFunc(found, func(a, b idleClient) int { return cmp.Compare(a.since, b.since) })
	wanted := 1 + len(found)/closedPart
	for _, c := range found {
		if wanted > 0 && c.closeIfIdle(c.since) {
			wanted--
		}
	}
}

func (s *Server) clientsIdleSince(latest int64) (found []idleClient) {
	s.httpMu.Lock()
	defer s.httpMu.Unlock()
	for element := s.httpClients.Front(); element != nil; element = element.Next() {
		c := element.Value.(*http1Client)
		if since := c.idle.since.Load(); 0 <= since && since <= latest {
			found = append(found, idleClient{c, since})
		}
	}
	return found
}

// track lets CloseIdleClients find a new client, until untrack.
func (s *Server) track(c *http1Client) {
	c.idle.limiter = s.config.Limiter
	c.idle.setIdle(time.Now())
	s.httpMu.Lock()
	defer s.httpMu.Unlock()
	c.tracked = s.httpClients.PushBack(c)
}

func (s *Server) untrack(c *http1Client) {
	c.idle.setBusy()
	s.httpMu.Lock()
	defer s.httpMu.Unlock()
	s.httpClients.Remove(c.tracked)
}

// closeIfIdle reports whether the client was still idle, and has been closed.
func (c *http1Client) closeIfIdle(since int64) bool {
	if c.conn.Peek() == socket.HasData || !c.idle.leave(since, closedWhenIdle) {
		return false
	}
	if codec := c.http2.Load(); codec != nil {
		codec.SendGoAwayNow()
	}
	c.conn.Close()
	return true
}
