// Package limit keeps one service from taking all of the process's descriptors or memory.
// There is no fixed number of requests: a service may take most of what the others leave free.
package limit

import (
	"container/list"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// roomWait is how long to wait for descriptors or memory that may soon be free, and
	// roomPoll is how often to look.
	roomWait = time.Second
	roomPoll = 5 * time.Millisecond
)

// The reasons for a refusal.
var (
	ErrDescriptors error = &shortageError{"file descriptors", syscall.EMFILE}
	ErrMemory      error = &shortageError{"memory", syscall.ENOMEM}
	ErrMaxRequests       = errors.New("its policy's max-requests allows no more")
)

// shortageError matches the error that the system would give for the same lack.
type shortageError struct {
	of    string
	errno syscall.Errno
}

func (e *shortageError) Error() string { return "the sidecar is running out of " + e.of }
func (e *shortageError) Unwrap() error { return e.errno }

// Process is what a Limiter needs to know of its process.
type Process struct {
	// Descriptors is how many the process may have, and InUse how many the balancer has.
	Descriptors int64
	InUse       func() int64
	// CloseIdle closes some connections that carry no request, if there are any.
	CloseIdle func()
	// OnClientCut is as in NewUsage, for Limiter.Clients.
	OnClientCut func(cause string)
	// Files is the root directory, for /proc and /sys.
	Files fs.FS
	// SetMemoryLimit is that of runtime/debug.
	SetMemoryLimit func(int64) int64
}

// Limiter admits requests and connections.
type Limiter struct {
	// Clients is charged for the connections of clients, which belong to no service.
	Clients *Usage

	process     Process
	descriptors int64 // that the balancer may use
	forClients  int64 // the rest is kept for connections to instances
	idleClients atomic.Int64
	dialing     atomic.Int64 // has descriptors that InUse does not count yet

	charged atomic.Int64 // bytes, by all usages
	budget  budget
	// growingQueues is the number of connections for which MayGrowQueue has been true.
	growingQueues atomic.Int64
}

// New returns a Limiter that has admitted nothing.
func New(process Process) *Limiter {
	// The reserve is for checks, ZooKeeper, DNS, the local API and the state files.
	descriptors := process.Descriptors - min(max(process.Descriptors/8, 64), 1024, process.Descriptors/2)
	l := &Limiter{process: process, descriptors: descriptors, forClients: descriptors - min(descriptors/16, 256)}
	l.budget.init(process)
	l.Clients = l.NewUsage(process.OnClientCut)
	return l
}

// Usage is what one service holds.
type Usage struct {
	// Unanswered is the number of requests that wait for the head of a response. The caller counts them.
	Unanswered atomic.Int64

	limiter                      *Limiter
	onCut                        func(cause string)
	requests, descriptors, bytes atomic.Int64
	// gaveUpAt is when Take last waited in vain, or nil.
	gaveUpAt atomic.Pointer[time.Time]

	mu sync.Mutex
	// Only the larger of these is in bytes, because a reserved transfer may also be blocked.
	reserved, blocked int64
	// These hold each *Stall of their kind, the oldest first.
	blockedWrites, silentClients list.List
}

// NewUsage returns that of a service which holds nothing. onCut is told of each Stall that is cut.
func (l *Limiter) NewUsage(onCut func(cause string)) *Usage { return &Usage{limiter: l, onCut: onCut} }

// Requests is the number of open requests and tunnels.
func (u *Usage) Requests() int64 { return u.requests.Load() }

// Cost is what a request or tunnel holds from its start to its end.
type Cost struct{ Descriptors, Bytes int64 }

// Admit counts a request. Unless it fails, Release must follow. maxRequests is the service's own limit, or 0.
func (u *Usage) Admit(cost Cost, maxRequests int64) error {
	err := u.checkRoom(cost)
	if errors.Is(err, ErrDescriptors) {
		u.limiter.process.CloseIdle()
		err = u.checkRoom(cost)
	}
	if errors.Is(err, ErrDescriptors) && u.Requests() == 0 && u.awaitDescriptors(func() bool { return u.checkRoom(cost) == nil }) {
		err = nil
	}
	if err != nil && u.cutSilentClients() && await(func() bool { return u.checkRoom(cost) == nil }) {
		err = nil
	}
	if err != nil {
		return err
	}
	if open := u.requests.Add(1); maxRequests > 0 && open > maxRequests {
		u.requests.Add(-1)
		return ErrMaxRequests
	}
	u.descriptors.Add(cost.Descriptors)
	u.add(cost.Bytes)
	return nil
}

// Release undoes Admit.
func (u *Usage) Release(cost Cost) {
	u.requests.Add(-1)
	u.descriptors.Add(-cost.Descriptors)
	u.add(-cost.Bytes)
}

func (u *Usage) checkRoom(cost Cost) error {
	switch {
	case !u.hasDescriptors(2 * cost.Descriptors):
		return ErrDescriptors
	case !u.fits(cost.Bytes, admitShare):
		return ErrMemory
	}
	return nil
}

// await reports whether done became true within roomWait.
func await(done func() bool) bool {
	for began := time.Now(); !done(); time.Sleep(roomPoll) {
		if time.Since(began) >= roomWait {
			return false
		}
	}
	return true
}
