package limit

import "time"

const (
	// smallUsage is how many bytes a service may have however little memory is free.
	smallUsage = 2 << 20
	// grownQueue is the size to which Linux lets a connection's queue grow, by default.
	grownQueue = 6 << 20
	// scarceMemory is how much must be free before any queue may grow.
	scarceMemory = 64 << 20
)

// share is the part of the budget that a service may have, of what the others leave.
type share float64

const (
	// spareShare is for buffers that only add speed.
	spareShare share = 1.0 / 3
	// admitShare is for new requests.
	admitShare share = 2.0 / 3
	// cutShare is for requests that need more after they have been admitted.
	cutShare share = 5.0 / 6
)

// fits reports whether the service is within a share with n more bytes.
func (u *Usage) fits(n int64, of share) bool {
	held := u.bytes.Load()
	return held+n <= smallUsage || held+n <= u.allowed(of)
}

func (u *Usage) allowed(of share) int64 {
	others := u.limiter.charged.Load() - u.bytes.Load()
	return int64(float64(of) * float64(u.limiter.budget.bytes()-others))
}

func (u *Usage) add(n int64) {
	u.bytes.Add(n)
	u.limiter.charged.Add(n)
}

// Charge counts n bytes that are in use already, or gives them back if n is negative. If the
// service has too many, it cuts the write that has been blocked for longest. It never waits.
// A nil Usage counts nothing.
func (u *Usage) Charge(n int64) {
	if u == nil || n == 0 {
		return
	}
	u.add(n)
	if n > 0 && !u.fits(0, cutShare) {
		u.cutBlockedWrite()
	}
}

// HasSpare reports whether n more bytes may be charged for something that only adds speed.
func (u *Usage) HasSpare(n int64) bool { return u != nil && u.fits(n, spareShare) }

// Take charges n bytes before they are used, or returns ErrMemory. It waits a moment for room,
// unless that has just been in vain.
func (u *Usage) Take(n int64) error {
	if u == nil || u.tryTake(n) {
		return nil
	}
	if last := u.gaveUpAt.Load(); last != nil && time.Since(*last) < roomWait {
		return ErrMemory
	}
	u.cutSilentClients()
	if !await(func() bool { return u.tryTake(n) }) {
		u.gaveUpAt.Store(new(time.Now()))
		return ErrMemory
	}
	return nil
}

func (u *Usage) tryTake(n int64) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	fits := u.fits(n, admitShare)
	if fits {
		u.add(n)
	}
	return fits
}

// Reserve charges in advance what a transfer would cost if its write blocked, or returns ErrMemory.
// It does not wait, because the transfer's data would fill the kernel's queue meanwhile.
func (u *Usage) Reserve(n int64) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.fits(n, admitShare) {
		return ErrMemory
	}
	u.addTransfers(n, 0)
	return nil
}

// Unreserve undoes Reserve.
func (u *Usage) Unreserve(n int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.addTransfers(-n, 0)
}

// addTransfers is called with the mutex held.
func (u *Usage) addTransfers(reserved, blocked int64) {
	before := max(u.reserved, u.blocked)
	u.reserved += reserved
	u.blocked += blocked
	u.add(max(u.reserved, u.blocked) - before)
}

// MayGrowQueue reports whether the kernel may enlarge a connection's queue of received data, which makes
// it faster over a long distance. If so, release must be called when the connection is closed.
func (u *Usage) MayGrowQueue() (release func(), ok bool) {
	l := u.limiter
	release = func() { l.growingQueues.Add(-1) }
	ok = l.growingQueues.Add(1)*grownQueue <= (l.FreeMemory()-scarceMemory)/2
	if !ok {
		release()
	}
	return release, ok
}

// FreeMemory is how many bytes of the budget are not charged.
func (l *Limiter) FreeMemory() int64 { return l.budget.bytes() - l.charged.Load() }
