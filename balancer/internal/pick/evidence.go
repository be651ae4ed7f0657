package pick

import (
	"math"
	"time"
)

// There is no fixed threshold for an outlier, because a path that fails on every instance
// would pass it everywhere. Instead each bad try adds evidence by how rare such a try is among
// the peers, and each good one takes some away (a CUSUM test).
//
// Evidence is the logarithm of a likelihood ratio: an instance that spoils half of the tries
// which its peers would serve, against one that is like its peers.
const (
	// strongEvidence is reached by chance about once in a million tries. Among peers that
	// never fail, four failures reach it.
	strongEvidence = 14
	// clearDifference is asked of a run with good tries too, which is easily mistaken while the
	// peers' own rate is known from only a few.
	clearDifference = 11
	// fairEvidence is reached by chance about once in a thousand.
	fairEvidence = 7
	goodTry      = -math.Ln2
	// overlapWeight is for tries that were open together, which one pause can spoil at once.
	overlapWeight = 0.25
)

func badTry(peerRate float64) float64 { return math.Log((1 + peerRate) / (2 * peerRate)) }

// sample is the share of some tries that were bad.
type sample struct{ rate, tries float64 }

// sampleOf errs on the high side where the tries are few.
func sampleOf(bad, tries float64) sample { return sample{max((bad+0.5)/(tries+1), leastRate), tries} }

func (s sample) atLeast(rate float64) sample { return sample{max(s.rate, rate), s.tries} }

// difference is the evidence that two samples have different rates (a G-test).
func difference(a, b sample) float64 {
	entropy := func(s sample) float64 { // of a rate above 0
		return -s.tries * (s.rate*math.Log(s.rate) + (1-s.rate)*math.Log(max(1-s.rate, leastRate)))
	}
	tries := a.tries + b.tries
	return entropy(sample{(a.rate*a.tries + b.rate*b.tries) / tries, tries}) - entropy(a) - entropy(b)
}

// evidence is what a run of tries says against an instance. The run has ended if sum is below 0.
// It is cleared only by the next bad try, so that a good one can still be taken back.
type evidence struct {
	sum        float64
	firstEvent uint64 // of the history
	good, bad  float64
	lastBad    time.Time // when the latest try that counted in full ended
}

func (e *evidence) addGood() {
	e.sum += goodTry
	e.good++
}

// takeBackGood is for a try that has failed after all.
func (e *evidence) takeBackGood() {
	e.sum -= goodTry
	e.good = max(0, e.good-1)
}

// addBad reports whether there is now enough. peers says how often the peers' tries have
// been as bad, from an event on.
func (e *evidence) addBad(t Try, now time.Time, peers func(firstEvent uint64) sample) bool {
	if e.sum < 0 {
		e.sum, e.good, e.bad = 0, 0, 0
	}
	if e.bad == 0 {
		e.firstEvent = t.firstEvent
	}
	weight := overlapWeight
	if !t.began.Before(e.lastBad) {
		weight = 1
		e.lastBad = now
	}
	others := peers(0)
	lately, duringRun := badTry(others.rate), badTry(peers(e.firstEvent).rate)
	e.sum = min(e.sum+weight*lately, strongEvidence)
	e.bad += weight
	// The peers must also have done better during the run itself. Otherwise trouble that they
	// share would be blamed on the instance that meets it first.
	if e.sum == strongEvidence && e.bad*duringRun+e.good*goodTry >= fairEvidence {
		return e.good == 0 || difference(sample{e.bad / (e.bad + e.good), e.bad + e.good}, others) >= clearDifference
	}
	// A caller that has only just started knew nothing of the peers at the run's first tries.
	// While the history holds all of the run, they are weighed again by what is known now.
	return e.good == 0 && e.bad*min(lately, duringRun) >= strongEvidence && t.firstEvent-min(e.firstEvent, t.firstEvent) < historyLength/2
}
