package pick

import (
	"math"
	"time"
)

// A hung instance ends no try, so it is found by the tries that it leaves open. Only those
// since its last answer count: an instance that holds many long polls is not hung.

const (
	// leastYoungBacklog is the smallest backlog that counts however young it is.
	leastYoungBacklog = 3
	// firstAnswerTime is how long an instance of which nothing is known is only skipped, with no verdict.
	firstAnswerTime = time.Second
)

// lateAfter is how long an instance may answer nothing before its backlog counts.
func (s *Service) lateAfter(o *outlier) time.Duration {
	return 2*max(s.history.typical, o.usualTime) + time.Millisecond
}

// isBacklogged reports whether an instance has more unanswered tries than its peers' times
// can explain.
func (set *Set) isBacklogged(m Member, now time.Time) bool {
	s, o := set.service, &m.outlier
	backlog := float64(min(o.open, o.unanswered))
	if backlog < 2 {
		return false
	}
	// Without a verdict, an instance is skipped only for a moment. Then one more try tells.
	recent := now.Sub(o.lastBegan) < s.history.slowAfter()
	// A few workers that call without a pause would all be caught before any is late.
	if recent && backlog >= leastYoungBacklog && float64(o.open) > 2*m.share*float64(s.open) && o.usualTime < 2*s.history.typical {
		return true
	}
	if now.Sub(o.firstUnanswered) < s.lateAfter(o) {
		return false
	}
	limit := s.lateAfter(o)
	if !recent {
		limit = s.history.slowAfter() // the whole backlog is older than that
	}
	evidence := func(firstEvent uint64) float64 {
		return -backlog * math.Log(set.lateRate(firstEvent, m.Instance, limit).rate)
	}
	if recent {
		// An instance with most of the traffic meets shared trouble long before its peers do.
		return evidence(0) >= fairEvidence && (m.share <= 0.5 || evidence(o.firstEvent) >= fairEvidence)
	}
	return !o.answered.After(o.firstUnanswered) && evidence(0) >= strongEvidence && evidence(o.firstEvent) >= fairEvidence &&
		(o.answered.IsZero() && now.Sub(o.firstUnanswered) < firstAnswerTime || set.markOutlier(m.Instance, now, Hung))
}
