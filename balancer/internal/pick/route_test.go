package pick

import (
	"math"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

// routedSet is what a caller in zone "a" makes of instances that are written as
// "NUMBER/ZONE/TAG" or "NUMBER/ZONE/TAG/WEIGHT". The number is the port, and the cookie.
func routedSet(t *testing.T, split, instances string) *Set {
	var listing catalog.Listing
	if err := listing.Policy.Set("split", split); split != "" && err != nil {
		t.Fatal(err)
	}
	var members []Member
	for text := range strings.FieldsSeq(instances) {
		fields := strings.Split(text+"/100", "/")
		addr := netip.MustParseAddrPort("10.0.0.1:" + fields[0])
		weight, _ := strconv.Atoi(fields[3])
		listing.Endpoints = append(listing.Endpoints, &catalog.Endpoint{Addr: addr, Instance: registry.Instance{Zone: fields[1], Tags: fields[2:3], Weight: weight}})
		members = append(members, Member{Instance: &Instance{Addr: addr}, Weight: int64(weight), Cookie: uint64(addr.Port())})
	}
	services := catalog.New()
	services.SetZone("a")
	services.Publish("orders", listing)
	return NewService(1, func(Change) {}).NewSet(members, true, Rules{Route: services.Snapshot("orders").Plain().Route})
}

// ejectTwice leaves an instance ejected at the epoch, for sticky clients too.
func ejectTwice(set *Set, places ...int) *Set {
	for _, i := range places {
		set.members[i].ejection = ejection{period: 2 * FirstEjection, since: epoch}
	}
	return set
}

const clients = 10_000

// drawAll gives the port that each of many clients goes to.
func drawAll(set *Set, sticky bool) (ports [clients]uint16) {
	for i := range ports {
		var req Request
		if sticky {
			req.Key = HashKey(0, "user-"+strconv.Itoa(i))
		}
		ports[i] = set.members[set.Draw(epoch, req)].Addr.Port()
	}
	return ports
}

func TestSharesFollowTheInstancesThatCanBeReached(t *testing.T) {
	for why, c := range map[string]struct {
		set  *Set
		want []float64
	}{
		"weights":             {routedSet(t, "", "1///100 2///300 3///0"), []float64{25, 75, 0}},
		"a canary":            {routedSet(t, "canary:5", "1//canary 2// 3///300"), []float64{5, 23.75, 71.25}},
		"its side keeps 5%":   {ejectTwice(routedSet(t, "canary:5", "1//canary 2// 3//"), 1), []float64{5, 0, 95}},
		"a dead canary":       {ejectTwice(routedSet(t, "canary:50,beta:10", "1//canary 2//beta 3//"), 0), []float64{0, 10, 90}},
		"only 0% is left":     {ejectTwice(routedSet(t, "canary:0", "1//canary 2//"), 1), []float64{100, 0}},
		"a zone half dead":    {ejectTwice(routedSet(t, "", "1/a/ 2/a/ 3/b//200"), 0), []float64{0, 100, 0}},
		"a zone mostly dead":  {ejectTwice(routedSet(t, "", "1/a//600 2/a/ 3/b//700"), 0), []float64{0, 50, 50}},
		"a dead zone":         {ejectTwice(routedSet(t, "", "1/a/ 2/b/ 3/c/"), 0), []float64{0, 50, 50}},
		"all of them ejected": {ejectTwice(routedSet(t, "", "1/a/ 2/b/"), 0, 1), []float64{100, 0}},
	} {
		for _, sticky := range []bool{false, true} {
			got := make([]float64, len(c.want))
			for _, port := range drawAll(c.set, sticky) {
				got[port-1] += 100.0 / clients
			}
			for i, want := range c.want {
				if math.Abs(got[i]-want) > 1.5 || (got[i] == 0) != (want == 0) {
					t.Errorf("%s, sticky %t: the shares are %.1f, want %v", why, sticky, got, c.want)
					break
				}
			}
		}
	}
}

func TestOnlyTheClientsThatMustMoveDo(t *testing.T) {
	const split, fleet = "canary:5,beta:10", "1//canary 2//beta 3// 4// 5//"
	before := drawAll(routedSet(t, split, fleet), true)
	for why, c := range map[string]struct {
		after    *Set
		from, to uint16
	}{
		"one leaves":        {after: routedSet(t, split, "1//canary 2//beta 3// 5//"), from: 4},
		"one is ejected":    {after: ejectTwice(routedSet(t, split, fleet), 2), from: 3},
		"the canary leaves": {after: routedSet(t, split, "2//beta 3// 4// 5//"), from: 1},
		"one joins":         {after: routedSet(t, split, fleet+" 6//"), to: 6},
		"the last grows":    {after: routedSet(t, "canary:5,beta:50", fleet), to: 2},
	} {
		for i, port := range drawAll(c.after, true) {
			if port != before[i] && before[i] != c.from && port != c.to || port == c.from {
				t.Fatalf("%s: a client of %d goes to %d", why, before[i], port)
			}
		}
	}
}

func TestCookiesHoldOnASideOfZeroWhileItGetsTheTraffic(t *testing.T) {
	set := ejectTwice(routedSet(t, "canary:100", "1//canary 2// 3// 4//"), 0)
	for range 100 {
		if i := set.Draw(epoch, Request{Cookie: 3}); i != 2 {
			t.Fatalf("the client of 3 goes to %d", i+1)
		}
	}
	if i := set.Draw(epoch.Add(time.Hour), Request{Cookie: 3}); i != 0 {
		t.Errorf("once the canary may be tried, the client of 3 goes to %d", i+1)
	}
}

// Sidecars of different releases must agree.
func TestHashNeverChanges(t *testing.T) {
	ports := drawAll(routedSet(t, "canary:30", "1//canary 2// 3// 4//"), true)
	if got, want := [12]uint16(ports[:12]), [12]uint16{4, 4, 1, 2, 3, 2, 4, 2, 4, 2, 3, 3}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCookieOutranksAllButAClosedSide(t *testing.T) {
	ejectedOnce := routedSet(t, "", "1// 2///1000000")
	ejectedOnce.members[0].ejection.failed(epoch, epoch)
	for why, c := range map[string]struct {
		set  *Set
		want int
	}{
		"another zone":     {routedSet(t, "", "1/b/ 2/a/"), 0},
		"a small canary":   {routedSet(t, "canary:0.01", "1//canary 2//"), 0},
		"weight 0":         {routedSet(t, "", "1///0 2//"), 0},
		"one lost request": {ejectedOnce, 0},
		"ejected again":    {ejectTwice(routedSet(t, "", "1// 2//"), 0), 1},
		"rolled back":      {routedSet(t, "canary:0", "1//canary 2//"), 1},
		"promoted":         {routedSet(t, "canary:100", "1// 2//canary"), 1},
	} {
		if got := c.set.Draw(epoch, Request{Cookie: 1}); got != c.want {
			t.Errorf("%s: got member %d, want %d", why, got, c.want)
		}
	}
}

func TestStickyClientsLeaveOnlyAnInstanceThatFailsThemAll(t *testing.T) {
	for name, othersFail := range map[string]bool{"one client on a broken page": false, "a broken instance": true} {
		set, moved := routedSet(t, "", "1// 2// 3//"), 0
		set.Sticky = true
		for n := range 3000 {
			// Ten requests in a row are those of one client of the first instance.
			now, req := epoch.Add(time.Duration(n)*10*time.Millisecond), Request{Cookie: uint64(1 + n%3)}
			broken := n%20 < 10
			if broken {
				req.Cookie = 1
			}
			i, result := set.Draw(now, req), Answered
			if i == 0 && (broken || othersFail) {
				result = ServerError
			}
			set.Begin(set.members[i].Instance, now, req, true, time.Second).End(now.Add(time.Millisecond), result)
			moved += int(oneIf(uint64(i+1) != req.Cookie))
		}
		if othersFail && moved < 1000 || !othersFail && moved > 0 {
			t.Errorf("%s: %d requests went elsewhere", name, moved)
		}
	}
}
