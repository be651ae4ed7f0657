package admin

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/session"
)

// The page is fetched every two seconds, so it shows no more than a person reads.
const (
	maxPageInstances = 25
	maxPageEvents    = 20
)

// tone is a colour with a meaning, and a class of the style sheet.
type tone string

const (
	good tone = "good"
	warn tone = "warn"
	bad  tone = "bad"
)

func toneOf(h HostService) tone {
	switch {
	case h.Phase == Registered && h.Problem == "":
		return good
	case h.Phase == Unhealthy, h.Phase == Unconfirmed && len(h.Nodes) == 0:
		return bad
	default:
		return warn
	}
}

// pageView is a Status arranged for the template.
type pageView struct {
	Status
	// Verdict and Cause are the two halves of the headline.
	Verdict, Cause string
	Tone           tone
	Tables         []serviceTable
	Latest         []Event
}

type serviceTable struct {
	Followed
	// Address is the service's name in DNS, with the domain.
	Address string
	Rows    []instanceRow
	Omitted int
}

type instanceRow struct {
	Instance
	Traffic Traffic
	// Share is the percentage of draws that the weight earns.
	Share float64
}

func newPageView(status Status) pageView {
	view := pageView{Status: status, Tone: good, Latest: status.Events[:min(len(status.Events), maxPageEvents)]}
	view.Verdict, view.Cause, _ = strings.Cut(status.Headline, ": ")
	if status.Session.State != session.Connected || status.RegistryProblem != "" {
		view.Tone = warn
	}
	for _, service := range status.Services {
		if t := toneOf(service); t != good && view.Tone != bad {
			view.Tone = t
		}
	}
	for _, followed := range status.Followed {
		view.Tables = append(view.Tables, newServiceTable(followed, status.Domains[0]))
	}
	return view
}

func newServiceTable(f Followed, domain string) serviceTable {
	traffic := map[netip.AddrPort]Traffic{}
	for _, t := range f.Traffic {
		traffic[t.Address] = t
	}
	var weights float64
	for _, in := range f.Instances {
		weights += float64(in.Weight)
	}
	var rows []instanceRow
	for _, in := range f.Instances {
		share := 100 / float64(len(f.Instances))
		if weights > 0 {
			share = 100 * float64(in.Weight) / weights
		}
		rows = append(rows, instanceRow{in, traffic[in.AddrPort()], share})
	}
	for _, in := range f.Tagged {
		rows = append(rows, instanceRow{Instance: in, Traffic: traffic[in.AddrPort()]})
	}
	if len(rows) > maxPageInstances {
		slices.SortStableFunc(rows, func(a, b instanceRow) int { return cmp.Compare(b.trouble(), a.trouble()) })
	}
	shown := min(len(rows), maxPageInstances)
	return serviceTable{f, discovery.Fold(f.Name) + "." + domain, rows[:shown], len(rows) - shown}
}

// trouble ranks the rows that must not be left out of a long table.
func (r instanceRow) trouble() float64 {
	return 4*oneIf(r.Traffic.Ejected()) + 2*oneIf(r.Held) + oneIf(r.Traffic.Failures > 0)
}
