package members

import (
	"time"

	"github.com/zksidecar/zksidecar/registry"
)

// togetherWithin is how close two failures must be to suggest a common cause.
const togetherWithin = time.Minute

// departures holds the instances that have left the registry and that nobody took out.
type departures map[Address]*departure

type departure struct {
	instance registry.Instance // as its last node described it
	left     time.Time
	// failed says that its last mark was CauseFailed. together says that it was not alone in that.
	failed, together bool
	// until is when it is forgotten. It is zero while it has a mark.
	until time.Time
}

// update applies what the marks say now.
func (ds departures) update(marks map[Address]Mark, r Reading, holdTime time.Duration, now time.Time) {
	for addr, d := range ds {
		switch mark, marked := marks[addr]; {
		case mark.Cause == registry.CauseFailed:
			d.failed, d.until = true, time.Time{}
		case marked, r.MissedMarks, d.instance.Marks != r.MarksID:
			delete(ds, addr)
		case d.until.IsZero():
			d.until = now.Add(holdTime)
		}
	}
	for _, d := range ds {
		if !d.failed || d.together {
			continue
		}
		for _, other := range ds {
			// A failure also joins a common one that is still going on.
			if other != d && other.failed && (other.left.Sub(d.left).Abs() <= togetherWithin || other.together && other.left.Before(d.left)) {
				d.together = true
				break
			}
		}
	}
}

// expire forgets those whose time is over, and returns when that next happens.
func (ds departures) expire(now time.Time) (next time.Time) {
	for addr, d := range ds {
		if !d.until.IsZero() && !now.Before(d.until) {
			delete(ds, addr)
		} else {
			next = Earlier(next, d.until)
		}
	}
	return next
}

// usable returns those that may serve as a last resort.
func (ds departures) usable() (usable []*departure) {
	failed := 0
	for _, d := range ds {
		if d.failed {
			failed++
		}
	}
	for _, d := range ds {
		if !d.failed || (d.together && failed >= 2) {
			usable = append(usable, d)
		}
	}
	return usable
}
