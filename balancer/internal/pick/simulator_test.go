//go:build !race

package pick

import (
	"container/heap"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// simulation is callers and instances on a simulated clock. Each caller learns by itself.
type simulation struct {
	weights []int64
	callers int
	rate    float64 // requests a second, of all callers together
	// workers, unless 0, replaces rate: each caller has so many, which call without a pause.
	workers int
	// capacity, unless 0, is how many requests an instance serves at once. Others queue.
	capacity int
	timeout  time.Duration // of a client; 0 for none
	warming  bool          // the first instance is warming up
	refusing bool          // failures are 4xx
	notFound bool          // failures are 404
	behave   behaviour
	rules    Rules

	rand   *rand.Rand
	now    time.Duration
	agenda agenda
	freeAt [][]time.Duration
	// log has every request, and verdicts counts the times that an instance became an outlier.
	log      []loggedRequest
	verdicts int
	mostOut  int // the most outliers that a caller of a small fleet has had at once
}

// behaviour gives the time that an instance works on a request, and whether it fails it.
type behaviour func(r *rand.Rand, instance int, now time.Duration) (took time.Duration, failed bool)

const never = 1000 * time.Hour

type loggedRequest struct {
	at, took time.Duration
	instance int
	failed   bool
}

type appointment struct {
	at time.Duration
	do func()
}

type agenda []appointment

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].at < a[j].at }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)        { *a = append(*a, x.(appointment)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func (s *simulation) after(d time.Duration, do func()) {
	heap.Push(&s.agenda, appointment{s.now + d, do})
}

func equalWeights(n int) []int64 { return slices.Repeat([]int64{100}, n) }

// logNormal has the given median. A spread of 1.5 puts one time in a hundred at 33 medians.
func logNormal(r *rand.Rand, median time.Duration, spread float64) time.Duration {
	return time.Duration(float64(median) * math.Exp(spread*r.NormFloat64()))
}

func (s simulation) run(seed uint64, length time.Duration) *simulation {
	s.rand = rand.New(rand.NewPCG(seed, 1))
	for range s.weights {
		s.freeAt = append(s.freeAt, make([]time.Duration, s.capacity))
	}
	for range max(s.callers, 1) {
		set := s.newCaller()
		var arrive, work func()
		arrive = func() {
			s.after(time.Duration(s.rand.ExpFloat64()/s.rate*float64(max(s.callers, 1))*float64(time.Second)), func() {
				s.request(set, func() {})
				arrive()
			})
		}
		work = func() { s.request(set, work) }
		for range s.workers {
			work()
		}
		if s.workers == 0 {
			arrive()
		}
	}
	for len(s.agenda) > 0 && s.agenda[0].at < length {
		next := heap.Pop(&s.agenda).(appointment)
		s.now = next.at
		next.do()
	}
	return &s
}

func (s *simulation) newCaller() *Set {
	members := make([]Member, len(s.weights))
	for i, weight := range s.weights {
		members[i] = Member{Instance: new(Instance), Weight: weight, Warming: s.warming && i == 0}
	}
	return NewService(s.rand.Uint64(), func(change Change) { s.verdicts += int(oneIf(change.Cause != None)) }).NewSet(members, true, s.rules)
}

func (s *simulation) request(set *Set, then func()) {
	now := epoch.Add(s.now)
	i := set.Draw(now, Request{})
	try := set.Begin(set.members[i].Instance, now, Request{}, true, time.Second)
	if len(s.weights) < 10 {
		outliers, _ := set.countOutliers()
		s.mostOut = max(s.mostOut, outliers)
	}
	took, failed := s.behave(s.rand, i, s.now)
	if s.capacity > 0 {
		free := &s.freeAt[i][slices.Index(s.freeAt[i], slices.Min(s.freeAt[i]))]
		*free = max(*free, s.now) + took
		took = *free - s.now
	}
	result := map[bool]Result{false: Answered, true: ServerError}[failed]
	if failed && s.refusing {
		result = ClientError
	}
	if failed && s.notFound {
		result = NotFound
	}
	if s.timeout > 0 && took > s.timeout {
		took, failed, result = s.timeout, true, Abandoned
	}
	s.log = append(s.log, loggedRequest{s.now, took, i, failed})
	s.after(took, func() {
		try.End(epoch.Add(s.now), result)
		then()
	})
}

// share returns the part of the requests from a span of time for which holds is true.
func (s *simulation) share(from, to time.Duration, holds func(loggedRequest) bool) float64 {
	var some, all float64
	for _, r := range s.log {
		if from <= r.at && r.at < to {
			some, all = some+oneIf(holds(r)), all+1
		}
	}
	return some / all
}

func suffered(r loggedRequest) bool { return r.failed || r.took > 280*time.Millisecond }

func wentTo(instance int) func(loggedRequest) bool {
	return func(r loggedRequest) bool { return r.instance == instance }
}
