package admin

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/balancer/recent"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/internal/api"
)

// chosenService is the registry's name for ?service=, or empty without it.
func (s *Server) chosenService(r *http.Request) (string, error) {
	if !r.URL.Query().Has("service") {
		return "", nil
	}
	name := catalog.PlainName(r.URL.Query().Get("service"), s.opts.Domains())
	chosen, err := s.opts.Catalog.Lookup(r.Context(), name)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	if snap := chosen.Snapshot; name != snap.Name && catalog.Fold(name) != snap.DNSName {
		return "", api.Errorf(http.StatusBadRequest, "requests are recorded by service; give %q without selectors", snap.Name)
	}
	return chosen.Snapshot.Name, nil
}

// top lists the worst first. Its rows do not overlap, so they can be summed, unless the caller asks for each service's total.
func (s *Server) top(w http.ResponseWriter, r *http.Request) error {
	withTotals, err := boolParam(r, "totals")
	if err != nil {
		return err
	}
	only, err := s.chosenService(r)
	if err != nil {
		return err
	}
	figures := s.opts.Recent.Figures()
	if only != "" {
		figures = map[string]*recent.Figures{only: cmp.Or(figures[only], new(recent.Figures))}
	}
	followed := map[string]api.Followed{}
	for _, f := range s.opts.Sidecar.Status().Followed {
		followed[f.Name] = f
	}
	var tables [][]api.TopRow
	now := time.Now()
	for name, f := range figures {
		open := s.opts.Recent.Open(name)
		if only != "" || len(f.Addresses()) > 0 || open[netip.AddrPort{}] > 0 {
			tables = append(tables, topRows(name, f, open, followed[name], now))
		}
	}
	slices.SortFunc(tables, func(a, b []api.TopRow) int { return worstFirst(a[0], b[0]) })
	rows := []api.TopRow{}
	for _, table := range tables {
		if !withTotals {
			service := table[0].Service
			table = table[1:]
			if untried := figures[service].Latest(recent.NoInstance, now); untried.Requests > 0 {
				rows = append(rows, topRow(service, untried))
			}
		}
		rows = append(rows, table...)
	}
	return reply(w, rows)
}

func topRow(service string, p recent.Point) api.TopRow {
	return api.TopRow{
		Service: service, Requests: p.Requests, Failures: p.Failures, Rate: math.Round(100*p.Rate()) / 100,
		P50: float64(p.P50.Microseconds()) / 1000, P99: float64(p.P99.Microseconds()) / 1000,
	}
}

// topRows has the service's row, and one for each instance that is known or has had a try in the last 10 s.
func topRows(service string, figures *recent.Figures, open map[netip.AddrPort]int64, followed api.Followed, now time.Time) []api.TopRow {
	row := func(addr netip.AddrPort, status members.Status) api.TopRow {
		row := topRow(service, figures.Latest(addr, now))
		row.Address, row.Open = addr, open[addr]
		row.State, row.Cause = string(status.State), status.Cause
		return row
	}
	instances := map[netip.AddrPort]api.TopRow{}
	for address, status := range followed.AllStates() {
		if addr, err := netip.ParseAddrPort(address); err == nil { // a host name that does not resolve gets no traffic
			instances[addr] = row(addr, status)
		}
	}
	for _, addr := range figures.Addresses() {
		if _, known := instances[addr]; known || !addr.IsValid() || addr == recent.NoInstance {
			continue
		}
		if gone := row(addr, members.Status{State: members.Gone}); gone.Requests > 0 {
			instances[addr] = gone
		}
	}
	whole := row(netip.AddrPort{}, members.Status{})
	if followed.Name != "" {
		whole.State = serviceState(followed)
	}
	return append([]api.TopRow{whole}, slices.SortedFunc(maps.Values(instances), worstFirst)...)
}

func worstFirst(a, b api.TopRow) int {
	severity := func(row api.TopRow) api.Severity {
		for severity, word := range serviceStates {
			if row.State == word {
				return severity
			}
		}
		return api.SeverityOf(row.Status())
	}
	return cmp.Or(cmp.Compare(b.Failures, a.Failures), cmp.Compare(severity(b), severity(a)), cmp.Compare(b.P99, a.P99),
		cmp.Compare(a.Service, b.Service), a.Address.Compare(b.Address))
}
