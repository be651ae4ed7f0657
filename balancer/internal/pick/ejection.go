package pick

import (
	"slices"
	"time"
)

const (
	// FirstEjection is how long the first failure keeps an instance out.
	FirstEjection   = time.Second
	longestEjection = 30 * time.Second
	// enoughUnanswered is how many requests in a row eject an instance, if no other has got them.
	enoughUnanswered = 3
)

// ejection keeps an instance that cannot be reached out of the draw, for longer each time.
type ejection struct {
	period     time.Duration // 0 from a success to the next failure
	since      time.Time
	trialUntil time.Time
	// unanswered has the clients of the latest such requests, since the last answer.
	unanswered []uint64
	// doubtful says that only those requests have ejected it, which may themselves be at fault.
	doubtful bool
}

// addUnanswered is failed, for a request that no other instance has got.
func (e *ejection) addUnanswered(client uint64, began, now time.Time) time.Duration {
	e.unanswered = append(e.unanswered[max(0, len(e.unanswered)+1-enoughWitnesses):], client)
	if len(e.unanswered) < enoughUnanswered {
		return 0
	}
	doubtful := e.period == 0 || e.doubtful
	period := e.failed(began, now)
	e.doubtful = doubtful
	return period
}

// moves reports whether a sticky client should leave the instance.
func (e *ejection) moves(client uint64, now time.Time) bool {
	return e.period > FirstEjection && !e.admits(now) && (!e.doubtful || client != 0 && slices.Contains(e.unanswered, client))
}

// until is the end of the ejection, or zero if there is none now.
func (e *ejection) until(now time.Time) time.Time {
	if end := e.since.Add(e.period); e.period > 0 && now.Before(end) {
		return end
	}
	return time.Time{}
}

// admits reports whether the instance may be drawn.
func (e *ejection) admits(now time.Time) bool {
	return e.period == 0 || now.Sub(e.since) >= e.period && !now.Before(e.trialUntil)
}

// drawn notes a try. After an ejection one request goes ahead and the rest go
// elsewhere while it connects, so that a host that is still dead delays only that one.
func (e *ejection) drawn(now time.Time, trial time.Duration) {
	if e.period > 0 {
		e.trialUntil = now.Add(trial)
	}
}

// failed records the failure of a try, and returns the length of the ejection that
// it starts, if any. Tries that fail together count once.
func (e *ejection) failed(began, now time.Time) time.Duration {
	e.doubtful = false
	if began.Before(e.since.Add(e.period)) {
		return 0
	}
	e.since, e.period = now, min(max(2*e.period, FirstEjection), longestEjection)
	e.trialUntil = time.Time{}
	return e.period
}

// succeeded records an answer, and reports whether it clears the instance. One to
// a try from before the failure proves nothing.
func (e *ejection) succeeded(began time.Time) bool {
	if began.Before(e.since) {
		return false
	}
	cleared := e.period > 0
	e.period, e.unanswered = 0, nil
	return cleared
}
