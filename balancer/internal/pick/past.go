package pick

import (
	"math"
	"time"
)

// An instance that answers at once, and with 200, may be sending an error page. Beside it a sound
// one looks slow, and seems to fail the paths that fail everywhere. So an instance is not blamed
// for what it has always done. Only one that is new can be found slow by comparison alone, and
// that takes most of the instances.

const (
	// The times of answers are counted in buckets, two for each doubling from shortestTime on.
	shortestTime = 250 * time.Microsecond
	timeBuckets  = 36
	pastHalfLife = 10 * time.Minute
	// An instance is new until it has given so many answers in time.
	provingAnswers = 32
	// mostExcused is the largest share of errors that an instance's past can excuse.
	mostExcused = 0.5
	// fewTries are too few to show more than chance.
	fewTries = 16
	// sampleSize is about how many instances of a large fleet stand for all.
	sampleSize = 32
)

// past is what an instance has done while it was no outlier.
type past struct {
	times                            [timeBuckets]float64
	tries, answers, failed, notFound float64
	halved                           time.Time
	inTime                           int // up to provingAnswers
}

func bucketOf(took time.Duration) int {
	return min(int(2*math.Log2(max(1, float64(took)/float64(shortestTime)))), timeBuckets-1)
}

func (p *past) add(now time.Time, result Result, took time.Duration, slow bool) {
	if now.Sub(p.halved) > pastHalfLife {
		p.halve(now)
	}
	p.tries++
	p.failed += oneIf(result.failed())
	p.notFound += oneIf(result == NotFound)
	if result == Answered {
		p.answers++
		p.times[bucketOf(took)]++
	}
	if result == Answered && !slow {
		p.inTime = min(p.inTime+1, provingAnswers)
	}
}

func (p *past) halve(now time.Time) {
	p.halved = now
	for i := range p.times {
		p.times[i] /= 2
	}
	p.tries, p.answers, p.failed, p.notFound = p.tries/2, p.answers/2, p.failed/2, p.notFound/2
}

// slowerThan is the share of the answers that took longer than limit, or nearly as long.
func (p *past) slowerThan(limit time.Duration) float64 {
	if p.answers == 0 {
		return 0
	}
	var slower float64
	for _, n := range p.times[bucketOf(limit):] {
		slower += n
	}
	return slower / p.answers
}

// within is a time within which that share of the answers came.
func (p *past) within(share float64) time.Duration {
	bucket, left := 0, share*p.answers-p.times[0]
	for ; left > 0 && bucket < timeBuckets-1; left -= p.times[bucket] {
		bucket++
	}
	return time.Duration(float64(shortestTime) * math.Exp2((float64(bucket)+0.5)/2))
}

func (p *past) isNew() bool { return p.inTime < provingAnswers }

// usuallySlow is the share of an instance's answers that may take longer than limit, without that
// counting against it.
func (set *Set) usuallySlow(in *Instance, limit time.Duration) float64 {
	p := &in.outlier.past
	share := p.slowerThan(limit)
	if share > 0 && p.isNew() && set.mostAreQuicker(in, slowBeside) {
		return 0
	}
	return share
}

// usuallyBad is the same for errors, of which its past has count. They are excused only while its
// peers are so much quicker that they may not be doing the work, unless most instances are.
func (set *Set) usuallyBad(in *Instance, count float64) float64 {
	p := &in.outlier.past
	limit := func(usual time.Duration) time.Duration { return slowFactor * usual }
	switch {
	case p.answers == 0, p.within(0.5) <= limit(set.service.history.typical), p.isNew() && set.mostAreQuicker(in, slowBeside):
		return 0
	case p.tries < fewTries:
		return count / p.tries
	case set.mostAreQuicker(in, limit):
		return 0
	default:
		return min(count/p.tries, mostExcused)
	}
}

// mostAreQuicker reports whether an instance is slow beside each of more than half of the instances.
func (set *Set) mostAreQuicker(than *Instance, limit func(usual time.Duration) time.Duration) bool {
	const mostAnswers = 0.75
	own, lead := than.outlier.past.within(mostAnswers), -1
	for i := 0; i < len(set.members); i += 1 + len(set.members)/sampleSize {
		switch m := set.members[i]; {
		case m.Instance == than, m.outlier.past.answers == 0 && !set.getsTraffic(i):
		case m.outlier.past.answers > 0 && own > limit(m.outlier.past.within(mostAnswers)):
			lead++
		default:
			lead--
		}
	}
	return lead > 0
}

func (set *Set) getsTraffic(i int) bool {
	return set.members[i].Weight > 0 && set.members[i].outlier.cause == None && (set.Route == nil || set.Route.Share(i) > 0)
}
