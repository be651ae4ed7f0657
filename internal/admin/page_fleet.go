package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/registry"
)

const (
	// listedCauses is how many instances a service's row in the list explains.
	listedCauses = 3
)

// fleetView is one reading of the registry, arranged for fleet.html.
type fleetView struct {
	pageFrame
	Read time.Time
	// Problem says why all or a part could not be read.
	Problem string
	// These count over all that was read.
	Known, Sidecars int
	Sum             members.Counts

	Rows paged[fleetRow]
}

type fleetRow struct {
	fleet.Service
	Policy   *api.Policy
	Severity api.Severity
	// Address is the name in DNS, with the domain.
	Address, State, Link string
	// Shown holds the instances that match the filter, the worst first.
	Shown   paged[fleetInstance]
	Rules   capped[registry.Override]
	Callers capped[fleet.Caller]
	// CallerCount does not depend on the filter.
	CallerCount int
}

type fleetInstance struct {
	fleet.Instance
	Severity api.Severity
	Labels   capped[string]
	Reasons  capped[string]
}

// fleetPage reads ZooKeeper for each request, and sets no watch.
func (s *Server) fleetPage(w http.ResponseWriter, r *http.Request) error {
	view := fleetView{pageFrame: newPageFrame(s.opts.Sidecar.Status(), newPageQuery(r))}
	view.IsFleet = true
	view.Read = time.Now()
	if err := s.withFleet(r.Context(), view.read); err != nil {
		view.Problem = err.Error()
	}
	return renderPage(w, "fleet.html", view)
}

func (view *fleetView) read(ctx context.Context, reader fleet.Reader) error {
	services, err := readServices(ctx, reader, view.Query.Service)
	sidecars, callersErr := reader.Sidecars(ctx)
	view.arrange(services)
	view.Sidecars = len(sidecars)
	var reads errgroup.Group // a page has few rows
	for i := range view.Rows.Items {
		reads.Go(func() error {
			row := &view.Rows.Items[i]
			callers, err := reader.Callers(ctx, row.Name, sidecars)
			row.setCallers(callers, view.Query)
			return err
		})
	}
	callersErr = cmp.Or(callersErr, reads.Wait())
	if err == nil && callersErr != nil {
		return fmt.Errorf("some callers may be missing: %w", callersErr)
	}
	return err
}

// readServices reads the named service, or all for an empty name.
func readServices(ctx context.Context, reader fleet.Reader, name string) ([]fleet.Service, error) {
	if name == "" {
		return reader.Services(ctx)
	}
	name, err := reader.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	service, err := reader.Service(ctx, name)
	if err != nil {
		return nil, err
	}
	return []fleet.Service{service}, nil
}

func (view *fleetView) arrange(services []fleet.Service) {
	var rows []fleetRow
	for _, service := range services {
		view.Sum.Healthy += service.Healthy
		view.Sum.Sick += service.Sick
		view.Sum.Disabled += service.Disabled
		if row, matches := newFleetRow(service, view.Query); matches {
			row.Address = service.DNSName + "." + view.Domains[0]
			rows = append(rows, row)
		}
	}
	slices.SortStableFunc(rows, func(a, b fleetRow) int { return cmp.Compare(b.Severity, a.Severity) })
	view.Known, view.Rows = len(services), pageOf(rows, rowsPerPage, view.Query)
}

// newFleetRow also reports whether the query asks for the service.
func newFleetRow(service fleet.Service, q pageQuery) (row fleetRow, matches bool) {
	// The others are shown beside their instances.
	wildcards := slices.DeleteFunc(slices.Clone(service.Overrides), func(o registry.Override) bool { return !strings.Contains(o.Address, "*") })
	row = fleetRow{Service: service, Policy: api.NewPolicy(service.Policy), Rules: firstOf(wildcards, maxEntries)}
	switch {
	case service.Healthy == 0 && service.Sick+service.Disabled+service.Standby+service.Fenced > 0:
		row.Severity = api.Bad
	case service.Sick+service.Fenced > 0, service.Problem != "":
		row.Severity = api.Warn
	}
	row.State = serviceStates[row.Severity]
	own, size := q.forInstancesOf(service.Name, service.DNSName, row.State), rowsPerPage
	var shown []fleetInstance
	for _, in := range service.Instances {
		labels := api.Instance{Tags: in.Tags, Zone: in.Zone, Group: in.Group, Version: in.Version, DubboTag: in.DubboTag}.Labels()
		if in.Protocol != "" {
			labels = slices.Insert(labels, 0, in.Protocol)
		}
		if why := in.Why(); own.matches(in.Address(), string(in.State)) || own.matches(labels...) || own.matches(why...) {
			shown = append(shown, fleetInstance{in, api.SeverityOf(in.Status), firstOf(labels, maxLabels), firstOf(why, listedCauses)})
		}
	}
	slices.SortStableFunc(shown, func(a, b fleetInstance) int { return cmp.Compare(b.Severity, a.Severity) })
	if q.Service == "" {
		// The list explains the instances that need it, or names those that the filter found.
		size = listedCauses
		if own.Filter == "" {
			shown = slices.DeleteFunc(shown, func(in fleetInstance) bool { return len(in.Reasons.Items) == 0 })
		}
	}
	row.Link, row.Shown = own.Link(), pageOf(shown, size, own)
	return row, q.Service != "" || own.Filter == "" || len(shown) > 0
}

func (r *fleetRow) setCallers(callers []fleet.Caller, q pageQuery) {
	r.CallerCount = len(callers)
	r.Callers = firstOf(slices.DeleteFunc(callers, func(c fleet.Caller) bool { return !q.matches(c.Host, c.Zone) && !q.matches(c.Services...) }), rowsPerPage)
}
