package catalog

import (
	"math"
	"sync/atomic"
	"time"
)

// Lease says for how long a caller may go on writing to the primary of an exclusive service. It
// goes by the clock, so it has also ended for a process that wakes from a pause and has yet to
// notice anything. A nil Lease never ends.
type Lease struct {
	until atomic.Int64 // since leaseEpoch
}

var leaseEpoch = time.Now()

// Valid reports whether the lease has not ended.
func (l *Lease) Valid() bool { return l == nil || int64(time.Since(leaseEpoch)) < l.until.Load() }

// SetEnd moves the end. The zero time is never.
func (l *Lease) SetEnd(end time.Time) {
	if end.IsZero() {
		l.until.Store(math.MaxInt64)
	} else {
		l.until.Store(int64(end.Sub(leaseEpoch)))
	}
}
