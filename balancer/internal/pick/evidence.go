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
	// fairEvidence is reached by chance about once in a thousand.
	fairEvidence = 7
	goodTry      = -math.Ln2
	// overlapWeight is for tries that were open together, which one pause can spoil at once.
	overlapWeight = 0.25
)

func badTry(peerRate float64) float64 { return math.Log((1 + peerRate) / (2 * peerRate)) }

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

// addBad reports whether there is now enough. peerRate says how often the peers' tries have
// been as bad, from an event on.
func (e *evidence) addBad(t Try, now time.Time, peerRate func(firstEvent uint64) float64) bool {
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
	e.sum = min(e.sum+weight*badTry(peerRate(0)), strongEvidence)
	e.bad += weight
	// The peers must also have done better during the run itself. Otherwise trouble that they
	// share would be blamed on the instance that meets it first.
	// While the history holds all of the run, that comparison is enough by itself, and it is
	// the quicker one for a caller that has only just started.
	inRun := e.bad*badTry(peerRate(e.firstEvent)) + e.good*goodTry
	return e.sum == strongEvidence && inRun >= fairEvidence || inRun >= strongEvidence && t.firstEvent-min(e.firstEvent, t.firstEvent) < historyLength/2
}
