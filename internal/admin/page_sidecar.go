package admin

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
)

// sidecarView is what this sidecar knows, arranged for sidecar.html.
type sidecarView struct {
	pageFrame
	Tables paged[serviceTable]
	// Compact says that each service gets a row, and not a table.
	Compact bool
	// Instances and Troubled count over all followed services.
	Instances, Troubled int
	Shared              capped[catalog.Collision]
	Latest              []api.Event
}

type serviceTable struct {
	api.Followed
	// Address is the service's name in DNS, with the domain.
	Address  string
	Severity api.Severity
	// State is a word for Severity, and Trouble says more.
	State, Trouble string
	Rules          capped[registry.Override]
	// Link leads to the service's own view.
	Link string
	Rows paged[instanceRow]
	// Sum adds up the traffic of all its instances.
	Sum api.Traffic
}

var serviceStates = map[api.Severity]string{api.Good: "live", api.Warn: "degraded", api.Bad: "down"}

type instanceRow struct {
	Address netip.AddrPort
	Weight  int
	Labels  capped[string]
	// States says what is wrong with the instance.
	States  []instanceState
	Traffic api.Traffic
	// Share is the percentage of draws that the instance gets. NoShare says why it has none.
	Share   float64
	NoShare string
}

type instanceState struct {
	Severity   api.Severity
	Name, Help string
}

func (s *Server) sidecarPage(w http.ResponseWriter, r *http.Request) error {
	return renderPage(w, "sidecar.html", newSidecarView(s.opts.Sidecar.Status(), newPageQuery(r)))
}

func newSidecarView(status api.Status, q pageQuery) sidecarView {
	view := sidecarView{pageFrame: newPageFrame(status, q), Shared: firstOf(status.Collisions, maxNotices)}
	var tables []serviceTable
	for _, followed := range status.Followed {
		if q.Service != "" && q.Service != followed.Name {
			continue
		}
		table, matches := newServiceTable(followed, status.Domains[0], q)
		if view.Instances += len(followed.Instances) + len(followed.Tagged); table.Severity != api.Good {
			view.Troubled++
		}
		if matches {
			tables = append(tables, table)
		}
	}
	slices.SortStableFunc(tables, func(a, b serviceTable) int { return cmp.Compare(b.Severity, a.Severity) })
	view.Tables, view.Compact = pageOf(tables, rowsPerPage, q), len(tables) > maxCards
	for _, event := range status.Events {
		if q.Service == "" || slices.Contains(event.Details, api.Detail{Key: "service", Value: q.Service}) {
			view.Latest = append(view.Latest, event)
		}
	}
	view.Latest = firstOf(view.Latest, maxEntries).Items
	return view
}

// newServiceTable also reports whether the query asks for the service.
func newServiceTable(f api.Followed, domain string, q pageQuery) (table serviceTable, matches bool) {
	table = serviceTable{Followed: f, Address: catalog.Fold(f.Name) + "." + domain, Rules: firstOf(f.Overrides, maxEntries)}
	table.Severity, table.Trouble = f.Trouble()
	if table.State = serviceStates[table.Severity]; f.Unused {
		table.State = "unused"
	}
	own, size := q.forInstancesOf(f.Name, catalog.Fold(f.Name), table.State), cardRows
	if q.Service != "" {
		size = rowsPerPage
	}
	for _, t := range f.Traffic {
		table.Sum.Requests += t.Requests
		table.Sum.Failures += t.Failures
		table.Sum.ServerErrors += t.ServerErrors
	}
	rows := slices.DeleteFunc(instanceRows(f), func(row instanceRow) bool { return !row.matches(own) })
	if len(rows) > size {
		slices.SortStableFunc(rows, func(a, b instanceRow) int { return cmp.Compare(b.problemRank(), a.problemRank()) })
	}
	for i := range rows {
		rows[i].Labels = firstOf(rows[i].Labels.Items, maxLabels)
	}
	table.Link, table.Rows = own.Link(), pageOf(rows, size, own)
	return table, q.Service != "" || own.Filter == "" || len(rows) > 0
}

func instanceRows(f api.Followed) (rows []instanceRow) {
	traffic := map[netip.AddrPort]api.Traffic{}
	for _, t := range f.Traffic {
		traffic[t.Address] = t
	}
	var weights float64
	for _, in := range f.Instances {
		weights += float64(in.Weight)
	}
	for _, in := range f.Instances {
		row := newInstanceRow(in, traffic, "")
		switch {
		case in.Share != nil:
			row.Share = *in.Share
		case weights > 0:
			row.Share = 100 * float64(in.Weight) / weights
		default:
			row.Share = 100 / float64(len(f.Instances))
		}
		rows = append(rows, row)
	}
	for _, in := range f.Tagged {
		rows = append(rows, newInstanceRow(in, traffic, "by selector only"))
	}
	lastResort := map[netip.AddrPort]bool{}
	for _, in := range f.LastResort {
		row := newInstanceRow(in, traffic, "last resort")
		row.States = append(row.States, instanceState{api.Bad, "fell out", "Not in the registry. It gets HTTP requests because no instance is"})
		rows, lastResort[row.Address] = append(rows, row), true
	}
	for _, addr := range f.Failing {
		if !lastResort[addr] {
			failing := instanceState{api.Bad, "fails its checks", "Its own sidecar has taken it out of the registry"}
			rows = append(rows, instanceRow{Address: addr, States: []instanceState{failing}, Traffic: traffic[addr], NoShare: "none"})
		}
	}
	return rows
}

func newInstanceRow(in api.Instance, traffic map[netip.AddrPort]api.Traffic, noShare string) instanceRow {
	row := instanceRow{Address: in.AddrPort(), Weight: in.Weight, Traffic: traffic[in.AddrPort()], NoShare: noShare}
	row.Labels.Items = append([]string{in.Protocol}, in.Labels()...)
	if row.Traffic.Ejected() {
		row.States = append(row.States, instanceState{api.Bad, "ejected", "Skipped for a while after a failure"})
	} else if row.Traffic.LastFailed {
		row.States = append(row.States, instanceState{api.Bad, "not answering", "The last try failed. It is tried again with a later request"})
	}
	if cause := row.Traffic.Outlier; cause != "" {
		row.States = append(row.States, instanceState{api.Bad, "passed over: " + cause, "Clearly worse than its peers. It gets only a probe now and then"})
	}
	if in.Held {
		row.States = append(row.States, instanceState{api.Warn, "held", "Missing from ZooKeeper, and being given time to register again"})
	}
	return row
}

func (r instanceRow) matches(q pageQuery) bool {
	return q.matches(r.Labels.Items...) || q.matches(r.Address.String()) ||
		slices.ContainsFunc(r.States, func(s instanceState) bool { return q.matches(s.Name) })
}

// problemRank ranks the rows that must come first in a long table.
func (r instanceRow) problemRank() float64 {
	rank := oneIf(r.Traffic.Failures+r.Traffic.ServerErrors > 0)
	for _, state := range r.States {
		rank += 2 * float64(state.Severity)
	}
	return rank
}
