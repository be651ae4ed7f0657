package pick

import (
	"time"
)

// Cause is why an instance is an outlier: one that is registered and can be reached, but is
// clearly worse than its peers.
type Cause uint8

// The causes.
const (
	None Cause = iota
	Failing
	Slow
	Hung
)

func (c Cause) String() string { return [...]string{"", "failing", "slow", "hung"}[c] }

// An outlier gets one request as a probe when both a time and a number of the service's
// requests have passed. The second keeps the probes a small share for a slow caller.
var probeAfter = [...]struct {
	time     time.Duration
	requests uint64
}{{2 * time.Second, 50}, {4 * time.Second, 100}, {8 * time.Second, 200}, {10 * time.Second, 400}}

// hungProbeAfter is longer, because such a probe may hold its caller for ever. It doubles for
// each one that does.
const hungProbeAfter = 20 * time.Second

type outlier struct {
	failures, slowness, notFound evidence
	past                         past
	witnesses                    witnesses

	open, openProbes int
	// unanswered counts the tries since the last answer that was not slow.
	unanswered                           int
	firstUnanswered, lastBegan, answered time.Time
	working                              float64       // a moving share of its responses that are Answered
	firstEvent                           uint64        // of the history, at firstUnanswered
	usualTime                            time.Duration // a moving average of those answers

	cause  Cause
	marked time.Time // of the verdict
	// reported says that the service has been notified of a verdict, and not yet of its end.
	reported bool
	// released is the cause that it had until a good probe. It is shown as long as reported holds.
	released Cause
	// level is the place in probeAfter plus one. It is 0 again when all evidence is gone.
	level        int
	since        time.Time // of the verdict or the latest probe
	sinceRequest uint64
	slowTime     time.Duration // of the answer that made it Slow
	probeNow     bool          // it was Hung, and has answered an old request
}

// passesOver reports whether the draw should avoid an instance. A tunnel is no probe, since
// it shows nothing.
func (set *Set) passesOver(m Member, now time.Time, req Request) bool {
	switch o := &m.outlier; {
	case set.NoOutliers, !set.isWitnessed(o) && !o.witnesses.keepsFailing(req.Client):
		return false
	case o.cause == None:
		return !req.Tunnel && set.isBacklogged(m, now)
	case req.Tunnel:
		return now.Sub(o.since) < hungProbeAfter
	default:
		return !set.service.isProbeDue(o, now)
	}
}

func (s *Service) isProbeDue(o *outlier, now time.Time) bool {
	wait := probeAfter[o.level-1]
	switch {
	case o.probeNow, o.cause == Slow && o.slowTime <= s.history.slowAfter(), o.cause == Failing && s.history.failingNow > 0.5:
		return true // it has answered again, or its peers are now no better
	case o.cause == Hung:
		wait.time = hungProbeAfter << min(o.openProbes, 5)
	}
	return now.Sub(o.since) >= wait.time && s.requests-o.sinceRequest >= wait.requests
}

func (set *Set) noteBegin(in *Instance, now time.Time, req Request) (probe bool) {
	s, o := set.service, &in.outlier
	if !set.isWitnessed(o) {
		set.noteWitness(in, req)
		set.report(in)
		if set.isWitnessed(o) {
			o.marked = now // the other clients' time begins only now
		}
	}
	probe = o.cause != None && s.isProbeDue(o, now)
	if probe {
		o.openProbes++
		s.awaitNextProbe(o, now)
	}
	if o.open == 0 || o.unanswered == 0 {
		o.unanswered = 0
		o.firstUnanswered = now
		o.firstEvent = s.history.count
	}
	o.open++
	o.unanswered++
	o.lastBegan = now
	return probe
}

func (set *Set) noteEnd(t Try, now time.Time, result Result) {
	s, o := set.service, &t.instance.outlier
	took, limit := now.Sub(t.began), s.history.slowAfter()
	if t.probe {
		o.openProbes--
	}
	o.open--
	if result == NotSent {
		return
	}
	if result == Abandoned {
		limit = min(limit, 4*s.lateAfter(o)) // clients may give up sooner than that
	}
	slow := took > limit
	if result != Abandoned && (o.cause == None || o.past.isNew()) {
		o.past.add(now, result, took, slow)
	}
	slow = slow && set.usuallySlow(t.instance, limit) <= 0.5
	if result == Answered && !slow {
		o.witnesses.count = 0
	}
	if result <= ServerError {
		o.working += (oneIf(result == Answered) - o.working) / 3
		o.answered = now
		if !slow {
			o.unanswered = 0
		}
		if !slow && result == Answered {
			o.usualTime += (took - o.usualTime) / 8
		}
	}
	switch {
	case o.cause == None:
		set.weigh(t, now, result, limit)
	// A hung instance's probe counts even if a later one has begun. Otherwise each slow answer
	// would only start the next probe, for ever.
	case t.began.Before(o.since) && (!t.probe || o.cause != Hung):
		o.probeNow = o.probeNow || o.cause == Hung && result <= ServerError
	case result == NotFound && o.notFound.sum > fairEvidence:
	case result <= ClientError && (!slow || o.cause == Failing):
		o.release()
	case o.cause == Hung && result <= ServerError:
		o.cause = Slow
		o.slowTime = took
		if result.failed() {
			o.cause = Failing
		}
	}
}

// weigh adds a try to the evidence against an instance that is no outlier.
func (set *Set) weigh(t Try, now time.Time, result Result, limit time.Duration) {
	in, o, took := t.instance, &t.instance.outlier, now.Sub(t.began)
	switch {
	case result.failed():
		set.weighFailure(t, now)
	case result == NotFound && took <= limit && set.peersMayServe(in, t.path):
		set.weighError(t, now, &o.notFound, o.past.notFound, func(peers peerRates) sample { return peers.notFound })
	case took > limit && !in.warming:
		if o.slowness.addBad(t, now, func(first uint64) sample { return set.lateRate(first, in, limit) }) {
			o.slowTime = took
			if result == Abandoned {
				o.slowTime = max(took, 2*set.service.history.slowAfter()) // it would have taken longer
			}
			set.markOutlier(in, now, Slow)
		}
	case result <= ClientError:
		o.addGood()
		if max(o.failures.sum, o.slowness.sum, o.notFound.sum) <= 0 {
			o.level = 0
			set.report(in)
		}
	}
}

// peersMayServe reports whether a 404 counts. One sticky client sends all of its wrong paths to
// one instance, so there a peer must have served the path.
func (set *Set) peersMayServe(in *Instance, path uint64) bool {
	result := set.service.history.atPeer(in, path).result
	return result == Answered || !set.Sticky && result != NotFound
}

// lateRate is the share of an instance's tries that may take longer than limit if it is sound.
func (set *Set) lateRate(firstEvent uint64, in *Instance, limit time.Duration) sample {
	return set.peersSince(firstEvent, in, limit).late.atLeast(set.usuallySlow(in, limit))
}

// report notifies the service of a verdict that holds for all clients, and of its end.
func (set *Set) report(in *Instance) {
	if o := &in.outlier; o.reported && o.level == 0 || !o.reported && o.cause != None && set.isWitnessed(o) {
		o.reported = !o.reported
		set.service.notify(Change{in.Addr, o.cause})
	}
}

func (set *Set) weighFailure(t Try, now time.Time) {
	o := &t.instance.outlier
	set.weighError(t, now, &o.failures, o.past.failed, func(peers peerRates) sample { return peers.failing })
}

// weighError adds a try to the evidence for one kind of error, of which the instance's past has inPast.
func (set *Set) weighError(t Try, now time.Time, e *evidence, inPast float64, ofKind func(peerRates) sample) {
	in := t.instance
	if e.addBad(t, now, func(first uint64) sample {
		return ofKind(set.peersSince(first, in, 0)).atLeast(set.usuallyBad(in, inPast))
	}) {
		set.markOutlier(in, now, Failing)
	}
}

func (set *Set) noteLateFailure(t Try, now time.Time) {
	if o := &t.instance.outlier; o.cause == None {
		o.failures.takeBackGood()
		set.weighFailure(t, now)
	}
}

// markOutlier reports whether it has made the instance one. At most half of a set are.
func (set *Set) markOutlier(in *Instance, now time.Time, cause Cause) bool {
	if outliers, drawable := set.countOutliers(); set.NoOutliers || 2*(outliers+1) > drawable {
		return false
	}
	s, o := set.service, &in.outlier
	o.cause, o.marked = cause, now
	if cause == Hung {
		o.level = len(probeAfter)
	}
	s.awaitNextProbe(o, now)
	set.report(in)
	return true
}

func (s *Service) awaitNextProbe(o *outlier, now time.Time) {
	o.level = min(o.level+1, len(probeAfter))
	o.since = now
	o.sinceRequest = s.requests
	o.probeNow = false
}

// release gives an instance its share back. It keeps most of the evidence, so that one more
// bad try makes it an outlier again.
func (o *outlier) release() {
	o.cause, o.released = None, o.cause
	o.addGood()
}

func (o *outlier) addGood() {
	o.failures.addGood()
	o.slowness.addGood()
	o.notFound.addGood()
}

func (set *Set) countOutliers() (outliers, drawable int) {
	for _, m := range set.members {
		if m.Weight > 0 {
			drawable++
			if m.outlier.cause != None {
				outliers++
			}
		}
	}
	return outliers, drawable
}

// releaseExcess is for a set that has lost sound members.
func (set *Set) releaseExcess() {
	outliers, drawable := set.countOutliers()
	for _, m := range set.members {
		if 2*outliers > drawable && m.Weight > 0 && m.outlier.cause != None {
			m.outlier.release()
			m.outlier.released = None // its peers may be gone, and the verdict compared it with them
			outliers--
		}
	}
}
