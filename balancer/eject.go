package balancer

import (
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/pick"
)

// failedTry is a try that may eject its instance.
type failedTry struct {
	instance *instance
	try      pick.Try
	cause    error
}

// blame ejects the instance of the latest try if the request did not reach it. If it did, the
// request itself may be the cause, and the rest of the call will show whether it is.
func (c *call) blame(now time.Time, failed *failure) {
	try := failedTry{c.instance, c.try, failed.err}
	if !failed.sent {
		c.noteEjection(try, try.try.Eject(now))
		return
	}
	// Clipped, because a hedge has a copy of the call.
	c.unanswered = append(slices.Clip(c.unanswered), try)
}

// ejectUnanswered follows the answer of the call's latest instance.
func (c *call) ejectUnanswered(now time.Time) {
	for _, try := range c.unanswered {
		if try.instance != c.instance {
			c.noteEjection(try, try.try.Eject(now))
		}
	}
	c.unanswered = nil
}

// countUnanswered follows a call that has failed. If several instances have got the request, it is
// the likely cause, and counts against none.
func (c *call) countUnanswered(now time.Time) {
	if len(c.unanswered) == 1 {
		c.noteEjection(c.unanswered[0], c.unanswered[0].try.Unanswered(now))
	}
}

func (c *call) noteEjection(failed failedTry, period time.Duration) {
	if period > 0 {
		c.cluster().ejections.Add(1)
		c.cluster().figures.AddEjection(failed.instance.addr, c.now)
	}
	if period == pick.FirstEjection {
		c.b.log.Warn("instance ejected until it answers again", "service", c.cluster().name, "instance", failed.instance.addr, "error", failed.cause)
	}
}
