// Package pick decides which instance gets a request. The choice is a random draw by
// weight, which passes over instances that cannot be reached (ejection.go) and those that
// are clearly worse than their peers (outlier.go). A split and the caller's zone change the
// weights (route.go), and a sticky client needs no draw (sticky.go).
//
// It does no I/O and reads no clock, so it can be simulated. A draw and its report cost
// no allocation.
package pick

import (
	"cmp"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// quickDraws is how often to draw before walking the list for an instance that is
// admitted. Unless most are not, the list is never walked.
const quickDraws = 8

// Service is what is known of one service from its tries. Its mutex also guards its instances.
type Service struct {
	mu       sync.Mutex
	rand     *rand.Rand
	notify   func(Change)
	budget   budget
	history  history
	requests uint64 // tries so far
	open     int
}

// Change says that an instance has become an outlier, or with Cause None that it has since proved
// sound. Probes that give it its share back only for a moment are no Change.
type Change struct {
	Addr  netip.AddrPort
	Cause Cause
}

// NewService returns a Service that calls notify, with its mutex held, for each Change.
func NewService(seed uint64, notify func(Change)) *Service {
	return &Service{rand: rand.New(rand.NewPCG(seed, 0)), notify: notify}
}

// SpendRetry takes one retry from the budget, unless that percentage of it is used.
func (s *Service) SpendRetry(now time.Time, percent int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.budget.spend(now, percent)
}

// Instance is what is known of one instance from its tries.
type Instance struct {
	Addr     netip.AddrPort
	ejection ejection
	outlier  outlier
	warming  bool
	// accepts says that it took its latest try, whether or not it answered.
	accepts bool
}

// Status says whether the draw passes over an instance.
type Status struct {
	// EjectedUntil is zero unless the instance is ejected now.
	EjectedUntil time.Time
	// Outlier lasts through the good answers of an instance that fails in part.
	Outlier Cause
	// LastFailed says that it has not answered since its last ejection began.
	LastFailed bool
}

// Status describes one of the service's instances.
func (s *Service) Status(in *Instance, now time.Time) Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := Status{EjectedUntil: in.ejection.until(now), LastFailed: in.ejection.period > 0}
	if in.outlier.reported {
		status.Outlier = cmp.Or(in.outlier.cause, in.outlier.released)
	}
	return status
}

// Member is an instance as one snapshot has it.
type Member struct {
	*Instance
	Weight int64
	// Warming says that the instance may be slow until it has had traffic.
	Warming bool
	// Cookie, unless 0, is what sticky clients name the instance by.
	Cookie uint64

	// share is its part of the traffic by weight, or by the Route if that is more.
	share float64
}

// Set is the instances that a name leads to. They are each other's peers. Its members never change.
type Set struct {
	Rules
	service    *Service
	members    []Member
	cumulative []int64 // the running total of the weights
	// subset holds the members, unless they are all of the service's instances.
	subset   map[*Instance]bool
	routed   []float64 // the running total of the Route's shares
	byCookie map[uint64]int
	// shares and usable are room for divide to work in. The service's mutex guards them.
	shares []float64
	usable []bool
}

// NewSet takes over members. Weight 0 is drawn only if no member has weight.
func (s *Service) NewSet(members []Member, wholeService bool, rules Rules) *Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	set := &Set{Rules: rules, byCookie: map[uint64]int{}, service: s, members: members, cumulative: make([]int64, len(members))}
	if !wholeService {
		set.subset = map[*Instance]bool{}
	}
	unweighted := !slices.ContainsFunc(members, func(m Member) bool { return m.Weight > 0 })
	var total int64
	var routed float64
	for i := range members {
		m := &members[i]
		if unweighted {
			m.Weight = 1
		}
		total += m.Weight
		set.cumulative[i] = total
		m.warming = m.Warming
		if set.subset != nil {
			set.subset[m.Instance] = true
		}
		if m.Cookie != 0 {
			set.byCookie[m.Cookie] = i
		}
		if rules.Route != nil {
			routed += rules.Route.Share(i)
			set.routed = append(set.routed, routed)
		}
		if rules.NoOutliers {
			m.outlier.cause = None
		}
	}
	for i := range members {
		members[i].share = float64(members[i].Weight) / float64(total)
		if rules.Route != nil {
			members[i].share = max(members[i].share, rules.Route.Share(i))
		}
	}
	if wholeService {
		set.releaseExcess()
	}
	return set
}

// Request is what the draw needs to know of a request or tunnel.
type Request struct {
	// Tunnel says that only connecting can be judged.
	Tunnel bool
	// Excluded holds the instances that have already failed it.
	Excluded map[*Instance]bool
	// TimedOut says that an instance has got it, and has not answered within the response timeout.
	TimedOut bool
	// A sticky client has the Cookie of its instance, or a Key from HashKey. If it has both, the Cookie comes first.
	Cookie, Key uint64
	// Client and Path are hashes that tell clients and paths apart. Client is 0 if it is not known.
	Client, Path uint64
}

// Draw returns the place of a member that is not excluded, or -1 if there is none. It takes
// an outlier only if every other is ejected, and an ejected one only if there is no other.
func (set *Set) Draw(now time.Time, req Request) int {
	if len(set.members) == 0 {
		return -1
	}
	s := set.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if req.Cookie != 0 {
		if i, known := set.byCookie[req.Cookie]; known && !set.splitMovesClients(i, now, req) && set.keepsClients(set.members[i], now, req) {
			return i
		}
	}
	if req.Key != 0 {
		return set.drawByKey(now, req)
	}
	if set.Route != nil {
		return set.drawRouted(now, req)
	}
	untried := func(m Member) bool { return !req.Excluded[m.Instance] }
	reachable := func(m Member) bool { return isReachable(m, now, req) }
	sound := func(m Member) bool { return set.isSound(m, now, req) }
	for range quickDraws {
		i, _ := slices.BinarySearch(set.cumulative, 1+s.rand.Int64N(set.cumulative[len(set.cumulative)-1]))
		if sound(set.members[i]) {
			return i
		}
	}
	if i := set.drawAmong(sound); i >= 0 {
		return i
	}
	if i := set.drawAmong(reachable); i >= 0 {
		return i
	}
	return set.drawAmong(untried)
}

func isReachable(m Member, now time.Time, req Request) bool {
	return !req.Excluded[m.Instance] && m.ejection.admits(now)
}

// acceptsRequests also holds for a member that is ejected only because it did not answer.
func acceptsRequests(m Member, now time.Time, req Request) bool {
	return isReachable(m, now, req) || m.accepts && !req.Excluded[m.Instance]
}

func (set *Set) isSound(m Member, now time.Time, req Request) bool {
	return isReachable(m, now, req) && !set.passesOver(m, now, req)
}

func (set *Set) drawAmong(eligible func(Member) bool) (drawn int) {
	drawn = -1
	var total int64
	for i, m := range set.members {
		if m.Weight > 0 && eligible(m) {
			total += m.Weight
			if set.service.rand.Int64N(total) < m.Weight {
				drawn = i
			}
		}
	}
	return drawn
}
