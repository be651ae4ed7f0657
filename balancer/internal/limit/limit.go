// Package limit keeps one service from taking all of the process's descriptors or memory.
// There is no fixed number of requests: a service may take most of what is free.
package limit

import (
	"errors"
	"io/fs"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxShare is how many descriptors a service may hold for each that is still free. So the
	// first service that hangs takes fifteen sixteenths, the second as much of the rest, and
	// some always remain.
	maxShare = 15
	// smallUsage is how many open requests a service may have however little memory is free.
	smallUsage = 64
	// memoryPerRequest is how much must still be free for each that it has beyond those. A
	// waiting request takes about three times that.
	memoryPerRequest = 8 << 10
	// Memory is measured again after this many more open requests, or this much time.
	measureStep     = 32
	measureInterval = 250 * time.Millisecond
)

// The reasons for a refusal.
var (
	ErrDescriptors = errors.New("the sidecar is running out of file descriptors")
	ErrMemory      = errors.New("the sidecar is running out of memory")
	ErrMaxRequests = errors.New("its policy's max-requests allows no more")
)

// Usage is what one service holds.
type Usage struct{ requests, descriptors atomic.Int64 }

// Requests is the number of open requests and tunnels.
func (u *Usage) Requests() int64 { return u.requests.Load() }

// Limiter admits requests and connections.
type Limiter struct {
	descriptors int64 // that the balancer may use
	forClients  int64 // the rest is kept for connections to instances
	inUse       func() int64
	files       fs.FS
	requests    atomic.Int64

	mu         sync.Mutex
	measuredAt time.Time
	measuredOn int64 // requests
	freeMemory int64
}

// New returns a Limiter for a process that may have so many descriptors, of which the
// balancer has inUse. files is the root directory, for /proc and /sys.
func New(descriptors int64, inUse func() int64, files fs.FS) *Limiter {
	// The reserve is for checks, ZooKeeper, DNS, the local API and the state files.
	reserve := min(max(descriptors/8, 64), 1024, descriptors/2)
	descriptors -= reserve
	return &Limiter{descriptors: descriptors, forClients: descriptors - min(descriptors/16, 256), inUse: inUse, files: files}
}

// MayAccept reports whether there is room for another client.
func (l *Limiter) MayAccept() bool { return l.inUse() < l.forClients }

// MayDial reports whether there is room for another connection to an instance.
func (l *Limiter) MayDial() bool { return l.inUse() < l.descriptors }

// Admit counts a request that holds so many descriptors. Unless it fails, Release must follow.
// maxRequests is the service's own limit, or 0.
func (l *Limiter) Admit(u *Usage, descriptors, maxRequests int64, now time.Time) error {
	held, free := u.descriptors.Load(), l.forClients-l.inUse()
	if held > 0 && held > maxShare*(free-2*descriptors) {
		return ErrDescriptors
	}
	if open := u.requests.Load(); open >= smallUsage && l.measureFreeMemory(now) < open*memoryPerRequest {
		return ErrMemory
	}
	if open := u.requests.Add(1); maxRequests > 0 && open > maxRequests {
		u.requests.Add(-1)
		return ErrMaxRequests
	}
	l.requests.Add(1)
	u.descriptors.Add(descriptors)
	return nil
}

// Release undoes Admit.
func (l *Limiter) Release(u *Usage, descriptors int64) {
	l.requests.Add(-1)
	u.requests.Add(-1)
	u.descriptors.Add(-descriptors)
}

// FreeMemory is how many bytes the process may still take.
func (l *Limiter) FreeMemory() int64 { return l.measureFreeMemory(time.Now()) }

// measureFreeMemory does not estimate, because a request may cost anything from 20 kB to megabytes of the
// kernel's buffers, and a supervised service shares the container's limit.
func (l *Limiter) measureFreeMemory(now time.Time) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if requests := l.requests.Load(); requests >= l.measuredOn+measureStep || now.Sub(l.measuredAt) >= measureInterval {
		l.measuredAt, l.measuredOn = now, requests
		l.freeMemory = math.MaxInt64
		for _, m := range memoryLimits(l.files) {
			l.freeMemory = min(l.freeMemory, m.free())
		}
	}
	return l.freeMemory
}
