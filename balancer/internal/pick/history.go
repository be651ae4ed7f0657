package pick

import (
	"slices"
	"time"
)

const (
	historyLength = 256
	// latestTries is how many of the peers' tries show a failure that has only just begun.
	latestTries = 12
	// leastRate is the share of bad tries that even sound peers are taken to have.
	leastRate = 0.008
	// leastPeerTries is how many of the peers' tries it takes to compare with them.
	leastPeerTries = 3

	// measureInterval keeps a busy service from sorting its times more often than is useful.
	measureInterval = 5 * time.Millisecond

	// An answer is slow if it takes slowFactor times the typical time, and slowMargin more.
	// The margin keeps the distance to another data centre from counting.
	slowFactor = 4
	slowMargin = 100 * time.Millisecond
)

// event is the beginning or the end of a try. Both are kept, because the difference shows
// tries that take too long to have ended yet.
type event struct {
	instance *Instance
	took     time.Duration
	path     uint64
	began    bool
	result   Result
}

func (e *event) failed() bool { return !e.began && e.result.failed() }

// history is the latest events of a service.
type history struct {
	events  [historyLength]event // a ring
	count   uint64
	answers uint64
	// typical is the time within which a third of the answers come. It is not the median,
	// because half of the instances may be slow.
	typical  time.Duration
	measured time.Time
	// These are moving averages over the whole service: of failures in the latest tries, and
	// of failures, slow answers and 404s in the long run.
	failingNow, usuallyFailing, usuallySlow, usuallyNotFound float64
}

func (h *history) add(e event, now time.Time) {
	h.events[h.count%historyLength] = e
	h.count++
	if e.began {
		return
	}
	if e.instance.outlier.cause == None {
		h.failingNow += (oneIf(e.failed()) - h.failingNow) / 16
		h.usuallyFailing += (oneIf(e.failed()) - h.usuallyFailing) / 1024
		h.usuallySlow += (oneIf(e.took > h.slowAfter()) - h.usuallySlow) / 1024
		h.usuallyNotFound += (oneIf(e.result == NotFound) - h.usuallyNotFound) / 1024
	}
	if e.result == Answered {
		h.answers++
		if h.answers <= 32 || h.answers%32 == 0 && now.Sub(h.measured) >= measureInterval {
			h.measured = now
			h.measureTypical()
		}
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// latest returns the event before the i latest ones.
func (h *history) latest(i uint64) *event { return &h.events[(h.count-1-i)%historyLength] }

// atPeer is the end of the latest try for a path at another instance. Its result is NotSent if there is none.
func (h *history) atPeer(of *Instance, path uint64) event {
	for i := range min(h.count, historyLength) {
		if e := h.latest(i); e.path == path && e.instance != of && !e.began {
			return *e
		}
	}
	return event{result: NotSent}
}

// markFailed turns an instance's latest answer into a failure.
func (h *history) markFailed(in *Instance) {
	if in.outlier.cause == None {
		h.failingNow = min(1, h.failingNow+1.0/16)
		h.usuallyFailing = min(1, h.usuallyFailing+1.0/1024)
	}
	for i := range min(h.count, historyLength) {
		if e := h.latest(i); e.instance == in && !e.began && e.result == Answered {
			e.result = ServerError
			return
		}
	}
}

func (h *history) measureTypical() {
	var room [48]time.Duration
	times := room[:0]
	for i := range min(h.count, historyLength) {
		if e := h.latest(i); !e.began && e.result == Answered {
			times = append(times, e.took)
			if len(times) == len(room) {
				break
			}
		}
	}
	slices.Sort(times)
	h.typical = times[len(times)/3]
}

// slowBeside is how long an answer may take where others take that time.
func slowBeside(usual time.Duration) time.Duration { return max(slowFactor*usual, usual+slowMargin) }

func (h *history) slowAfter() time.Duration { return slowBeside(h.typical) }

// peerRates are the shares of the peers' tries that fail, that get 404, and that are not answered in time.
type peerRates struct{ failing, notFound, late sample }

// peersSince looks at the events from the one with that number on. Where they say little, it
// errs on the high side.
func (set *Set) peersSince(number uint64, of *Instance, limit time.Duration) peerRates {
	h := &set.service.history
	// Where most answers are 4xx, as in a lookup that mostly finds nothing, those are the work.
	refuses := of.outlier.working < 0.5
	// A peer's 404 says nothing of the work of an instance that finds everything.
	findsAll := of.outlier.past.answers > 0 && of.outlier.past.notFound == 0
	var begun, ended, unknown, failed, notFound, inTime, quickErrors, latestFailed float64
	for i := range min(h.count-number, historyLength) {
		switch e := h.latest(i); {
		case e.instance == of, e.instance.outlier.cause != None, set.subset != nil && !set.subset[e.instance]:
		case e.began:
			begun++
		default:
			ended++
			unknown += oneIf(e.result == Abandoned || e.result == NotFound && findsAll)
			failed += oneIf(e.failed())
			latestFailed += oneIf(e.failed() && ended <= latestTries)
			notFound += oneIf(e.result == NotFound)
			alike := e.result == Answered || refuses && (e.result == ClientError || e.result == NotFound && !findsAll)
			inTime += oneIf(alike && e.took <= limit)
			quickErrors += oneIf(!alike && e.result != Abandoned && e.took <= limit)
		}
	}
	rates := peerRates{sample{rate: 1}, sample{rate: 1}, sample{rate: 1}}
	// A try that was abandoned might have failed, and one that failed might have got 404.
	if known := ended - unknown; known >= leastPeerTries {
		rates.failing = sampleOf(failed, known).atLeast(latestFailed / min(known, latestTries)).atLeast(h.usuallyFailing)
	}
	if known := ended - unknown - failed; known >= leastPeerTries {
		rates.notFound = sampleOf(notFound, known).atLeast(h.usuallyNotFound)
	}
	if tries := max(begun, ended) - quickErrors; ended-quickErrors >= leastPeerTries {
		rates.late = sampleOf(tries-inTime, tries).atLeast(h.usuallySlow)
	}
	return rates
}
