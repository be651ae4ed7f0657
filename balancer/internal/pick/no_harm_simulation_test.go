//go:build !race

package pick

import (
	"container/heap"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"
)

var (
	worlds    = flag.Int("worlds", 400, "how many worlds TestNoHarm draws")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first")
)

const (
	worldLength   = 60 * time.Second
	clientTimeout = 3 * time.Second
)

// fault is what is wrong with an instance, a path or a client.
type fault string

const (
	noFault     fault = ""
	fails       fault = "500"
	halfFails   fault = "half 500"
	lacks       fault = "404"
	isSlow      fault = "slow"
	hangs       fault = "hung"
	wrongAnswer fault = "fast wrong 200"
)

type machine struct {
	factor   float64
	distance time.Duration
	fault    fault
}

type page struct {
	took  time.Duration
	fault fault
	hasID bool // no two requests have the same path
}

// world is a fleet, its paths and its clients. The first client polls the first page.
type world struct {
	machines    []machine
	pages       []page
	clients     int
	think, poll time.Duration // between a client's requests
	clientFault fault         // of the first client
	faultsFrom  time.Duration
	sticky      string
	anonymous   bool // clients cannot be told apart
}

func (w world) String() string {
	return fmt.Sprintf("%v with the pages %v and %d clients every %v; the first polls every %v, with the fault %q; faults from %v; sticky %q, anonymous %t",
		w.machines, w.pages, w.clients, w.think, w.poll, w.clientFault, w.faultsFrom, w.sticky, w.anonymous)
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func drawWorld(seed uint64) world {
	r := rand.New(rand.NewPCG(seed, 2))
	w := world{
		machines: make([]machine, oneOf(r, 2, 2, 3, 4, 6, 12)), pages: make([]page, oneOf(r, 1, 3, 8)),
		clients: oneOf(r, 12, 36, 120), think: oneOf(r, time.Second, 3*time.Second, 10*time.Second), poll: oneOf(r, 20*ms, 200*ms, 3*time.Second),
		faultsFrom: oneOf(r, 0, worldLength/3), sticky: oneOf(r, "", "", "cookie", "key"),
	}
	unequal := r.IntN(3) == 0
	for i := range w.machines {
		w.machines[i].factor = 1
		if unequal {
			w.machines[i] = machine{factor: oneOf(r, 1.0, 1, 2, 3), distance: oneOf(r, 0, 0, 40*ms)}
		}
	}
	usual := oneOf(r, 4*ms, 30*ms, 150*ms)
	for i := range w.pages {
		w.pages[i] = page{took: oneOf(r, usual, usual, usual, 400*ms), hasID: i > 0 && r.IntN(4) == 0}
	}
	switch r.IntN(3) {
	case 0:
		if len(w.pages) > 1 {
			w.pages[0].fault = oneOf(r, fails, lacks, isSlow, hangs)
		}
	case 1:
		w.clientFault = oneOf(r, fails, lacks, isSlow, hangs)
	}
	// A client without a cookie of the application has no session that could be at fault.
	w.anonymous = w.sticky == "cookie" && w.clientFault == noFault && r.IntN(2) == 0
	if r.IntN(2) == 0 {
		broken := oneOf(r, fails, halfFails, lacks, isSlow, hangs, wrongAnswer, wrongAnswer, wrongAnswer)
		for i := range 1 + r.IntN(len(w.machines)/2) {
			w.machines[i].fault = broken
		}
	}
	return w
}

// answer is what a request gets. It is bad if its client is not helped by it.
func (w world) answer(r *rand.Rand, m machine, p page, client int, now time.Duration) (took time.Duration, result Result, bad bool) {
	took = m.distance + time.Duration(m.factor*float64(logNormal(r, p.took, 0.3)))
	faults := []fault{m.fault, p.fault}
	if client == 0 {
		faults = append(faults, w.clientFault)
	}
	unlucky := r.IntN(2) == 0
	if now < w.faultsFrom {
		faults = nil
	}
	for _, f := range faults {
		switch {
		case f == wrongAnswer:
			return m.distance + ms, Answered, true
		case f == fails, f == halfFails && unlucky:
			return m.distance + ms, ServerError, true
		case f == lacks:
			return m.distance + ms, NotFound, true
		case f == hangs:
			return clientTimeout, Abandoned, true
		case f == isSlow:
			took, bad = took+2*time.Second, true
		}
	}
	return took, Answered, bad
}

// harm is what the clients of one run have met.
type harm struct {
	requests, bad int
	// seenBad leaves out the wrong answers with 200, which a caller cannot see.
	seenBad int
	// moved counts the times that a client with no fault left an instance with no fault.
	moved int
	// shares are the machines' parts of the requests of all clients but the first.
	shares []float64
}

func count(h *harm, took time.Duration, result Result, bad bool) {
	h.requests++
	h.bad += int(oneIf(bad))
	h.seenBad += int(oneIf(bad && (result != Answered || took > time.Second)))
}

// run gives each request the same time and luck, wherever it goes.
func (w world) run(seed uint64, rules Rules) harm {
	rules.Sticky = w.sticky != ""
	members := make([]Member, len(w.machines))
	for i := range members {
		members[i] = Member{Instance: &Instance{Addr: netip.AddrPortFrom(netip.IPv6Loopback(), uint16(i))}, Weight: 1, Cookie: uint64(i + 1)}
	}
	set := NewService(seed, func(Change) {}).NewSet(members, true, rules)
	s, got := new(simulation), harm{shares: make([]float64, len(members))}
	others := 0.0
	for client := range w.clients {
		r, home := rand.New(rand.NewPCG(seed, uint64(100+client))), client%len(members)
		key := mix(seed + uint64(client+1))
		if w.sticky == "key" {
			home = set.Draw(epoch, Request{Key: key})
		}
		var send func()
		send = func() {
			req, number, pause := Request{Client: uint64(client + 1)}, r.IntN(len(w.pages)), w.think
			if len(w.pages) > 1 && w.pages[0].fault != noFault && client > 0 && number == 0 {
				number = r.IntN(len(w.pages)) // a broken page is less popular
			}
			if client == 0 {
				number, pause = 0, w.poll
			}
			req.Path = uint64(number + 1)
			if w.pages[number].hasID {
				req.Path = r.Uint64()
			}
			switch w.sticky {
			case "cookie":
				req.Cookie = uint64(home + 1)
			case "key":
				req.Key = key
			}
			if w.sticky == "" || w.anonymous {
				req.Client = 0
			}
			now := epoch.Add(s.now)
			i := set.Draw(now, req)
			try := set.Begin(members[i].Instance, now, req, true, time.Second)
			took, result, bad := w.answer(r, w.machines[i], w.pages[number], client, s.now)
			s.after(took, func() { try.End(epoch.Add(s.now), result) })
			s.after(time.Duration(r.ExpFloat64()*float64(pause)), send)

			count(&got, took, result, bad)
			if client > 0 {
				got.moved += int(oneIf(rules.Sticky && i != home && w.machines[home].fault == noFault))
				got.shares[i]++
				others++
			}
			if w.sticky == "cookie" {
				home = i
			}
		}
		s.after(time.Duration(r.ExpFloat64()*float64(w.think)/4), send)
	}
	for s.agenda[0].at < worldLength {
		next := heap.Pop(&s.agenda).(appointment)
		s.now = next.at
		next.do()
	}
	for i := range got.shares {
		got.shares[i] /= others
	}
	return got
}

// worseThan says how a run was worse than one that decided nothing, beyond what chance explains.
func (on harm) worseThan(off harm, w world) string {
	// Each count is a sum of independent draws, and differs by four standard deviations at most.
	margin := func(share, requests float64) float64 { return 4 * math.Sqrt(2*max(share*(1-share), 0.01)/requests) }
	requests := float64(off.requests)
	badOn, badOff := float64(on.bad)/requests, float64(off.bad)/requests
	othersRequests := float64(w.clients-1) * worldLength.Seconds() / w.think.Seconds()
	isSound := !slices.ContainsFunc(w.machines, func(m machine) bool { return m != machine{factor: 1} })
	switch {
	case badOn > badOff+margin(badOff, requests):
		return fmt.Sprintf("%.0f%% of the requests went wrong, against %.0f%%", 100*badOn, 100*badOff)
	case on.moved > off.moved:
		return fmt.Sprintf("%d requests of other clients left a sound instance", on.moved)
	case isSound && slices.Min(on.shares) < slices.Min(off.shares)-margin(slices.Min(off.shares), othersRequests):
		return fmt.Sprintf("the other clients' shares were %.2f, against %.2f", on.shares, off.shares)
	}
	return ""
}

// isMisled reports whether passing over was right by all that a caller can see. An instance answers
// 200 at once, and the others then fail more requests than it seems to, or one of them is far slower
// than all the rest. A sound instance among sick ones gives the very same statuses and times, and
// there the promise Outlier demands the same decision.
func (w world) isMisled(on, off harm) bool {
	hasSlowMachine := slices.ContainsFunc(w.machines, func(m machine) bool { return m.factor == 3 && m.fault == noFault })
	return w.machines[0].fault == wrongAnswer && (on.seenBad < off.seenBad || hasSlowMachine)
}

func TestNoHarm(t *testing.T) {
	var helped, misled int
	for seed := *firstSeed; seed < *firstSeed+uint64(*worlds); seed++ {
		w := drawWorld(seed)
		on, off := w.run(seed, Rules{}), w.run(seed, Rules{NoOutliers: true})
		helped += int(oneIf(off.worseThan(on, w) != ""))
		switch how := on.worseThan(off, w); {
		case how == "":
		case w.isMisled(on, off):
			misled++
		default:
			t.Errorf("seed %d: %s in %v", seed, how, w)
		}
	}
	t.Logf("drew %d worlds: passing over was better in %d, and misled by a wrong 200 in %d", *worlds, helped, misled)
	if helped < *worlds/10 || misled > *worlds/50 {
		t.Error("it should be better in a tenth of them, and misled in a fiftieth at most")
	}
}
