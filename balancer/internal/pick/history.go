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
	began    bool
	result   Result
}

func (e *event) failed() bool { return !e.began && (e.result == ServerError || e.result == NoAnswer) }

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
	// of failures and slow answers in the long run.
	failingNow, usuallyFailing, usuallySlow float64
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

func (h *history) slowAfter() time.Duration { return max(slowFactor*h.typical, h.typical+slowMargin) }

// peerRates are the shares of the peers' tries that fail, and that are not answered in time.
type peerRates struct{ failing, late float64 }

// peersSince looks at the events from the one with that number on. Where they say little, it
// errs on the high side.
func (set *Set) peersSince(number uint64, of *Instance, limit time.Duration) peerRates {
	h := &set.service.history
	// Where most answers are 4xx, as in a lookup that mostly finds nothing, those are the work.
	refuses := of.outlier.working < 0.5
	var begun, ended, failed, inTime, quickErrors, latestFailed float64
	for i := range min(h.count-number, historyLength) {
		switch e := h.latest(i); {
		case e.instance == of, e.instance.outlier.cause != None, set.subset != nil && !set.subset[e.instance]:
		case e.began:
			begun++
		default:
			ended++
			failed += oneIf(e.failed())
			latestFailed += oneIf(e.failed() && ended <= latestTries)
			alike := e.result == Answered || e.result == ClientError && refuses
			inTime += oneIf(alike && e.took <= limit)
			quickErrors += oneIf(!alike && e.result != Abandoned && e.took <= limit)
		}
	}
	rates := peerRates{1, 1}
	if ended >= leastPeerTries {
		rates.failing = max((failed+0.5)/(ended+1), latestFailed/min(ended, latestTries), h.usuallyFailing, leastRate)
	}
	if tries := max(begun, ended) - quickErrors; ended-quickErrors >= leastPeerTries {
		rates.late = max((tries-inTime+0.5)/(tries+1), h.usuallySlow, leastRate)
	}
	return rates
}
