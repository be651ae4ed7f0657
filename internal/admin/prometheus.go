package admin

import (
	"context"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/fleet"
	"github.com/zksidecar/zksidecar/registry"
)

// labelPrefix marks labels that Prometheus drops after relabeling. So a change of state
// starts no new series, and a node in the registry cannot set a label such as __address__.
const labelPrefix = "__meta_zksidecar_"

var notInLabelName = regexp.MustCompile(`[^a-zA-Z0-9_]`)

// targetGroup is an entry of Prometheus's HTTP service discovery.
type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// prometheusTargets fails rather than give a part of the list, because Prometheus then
// keeps the list that it has.
func (s *Server) prometheusTargets(w http.ResponseWriter, r *http.Request) error {
	var services []fleet.Service
	err := s.withFleet(r.Context(), func(ctx context.Context, reader fleet.Reader) (err error) {
		services, err = s.readNamed(ctx, reader, r.URL.Query()["service"])
		return err
	})
	if err != nil {
		return err
	}
	groups := []targetGroup{}
	for _, service := range services {
		for _, in := range service.Instances {
			if in.State != members.Gone {
				groups = append(groups, newTargetGroup(in))
			}
		}
	}
	return reply(w, groups)
}

// readNamed reads all services if there are no names. Of those, one that is forbidden is left out.
func (s *Server) readNamed(ctx context.Context, reader fleet.Reader, names []string) (services []fleet.Service, _ error) {
	if len(names) == 0 {
		return reader.Services(ctx)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		name, err := reader.Find(ctx, catalog.PlainName(name, s.opts.Domains()))
		if err != nil {
			return nil, err
		}
		service, err := reader.Service(ctx, name)
		if err != nil {
			return nil, err
		}
		if service.Problem != "" && len(service.Instances) == 0 {
			return nil, api.Errorf(http.StatusServiceUnavailable, "%s cannot be read: %s", name, service.Problem)
		}
		services = append(services, service)
	}
	return services, nil
}

func newTargetGroup(in fleet.Instance) targetGroup {
	group := targetGroup{Targets: []string{in.Address()}, Labels: map[string]string{}}
	add := func(name, value string) {
		if value != "" {
			group.Labels[labelPrefix+notInLabelName.ReplaceAllString(name, "_")] = value
		}
	}
	add("service", in.Service)
	add("state", string(in.State))
	add("cause", string(in.Cause))
	add("protocol", in.Protocol)
	add("zone", in.Zone)
	add("group", in.Group)
	add("version", in.Version)
	if len(in.Tags) > 0 {
		add("tags", ","+strings.Join(in.Tags, ",")+",") // the outer commas let a pattern match a whole tag
	}
	for _, key := range slices.Sorted(maps.Keys(in.Meta)) { // two keys may give one name
		add("meta_"+key, in.Meta[key])
	}
	if in.Protocol == registry.HTTPS {
		group.Labels["__scheme__"] = "https"
	}
	return group
}
