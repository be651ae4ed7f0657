package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// Sidecar is what a running sidecar says of itself. It is the JSON of its node.
type Sidecar struct {
	Host    string    `json:"host"`
	Version string    `json:"version"`
	Zone    string    `json:"zone,omitempty"`
	Started time.Time `json:"started"`
	// Services are those that it registers while they are healthy.
	Services []HostService `json:"services"`
	// Follows names the services that it has been asked for, in order.
	Follows []string `json:"follows"`
	// FollowsAll says that Follows is left empty, because the sidecar watches every service,
	// or more than its node has room for.
	FollowsAll bool `json:"follows_all,omitempty"`
}

// HostService is a service that a sidecar checks and registers.
type HostService struct {
	Name string `json:"name"`
	// Address is empty until the sidecar has chosen one.
	Address string `json:"address,omitempty"`
}

// ServiceNames names the services that the sidecar registers, each once.
func (s Sidecar) ServiceNames() []string {
	names := make([]string, len(s.Services))
	for i, service := range s.Services {
		names[i] = service.Name
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Sidecars reads every running sidecar, in order of host. It costs one request for each.
func (r Reader) Sidecars(ctx context.Context) ([]Sidecar, error) {
	dir, err := r.Session.Children(ctx, registry.SidecarsRoot)
	if err != nil && !errors.Is(err, session.ErrNoNode) {
		return nil, err
	}
	ours := slices.DeleteFunc(dir.Children, func(child string) bool { return !r.Layout.HasSidecar(child) })
	sidecars, err := readEach(ctx, ours, func(ctx context.Context, child string) (Sidecar, error) {
		node, err := r.Session.Get(ctx, registry.SidecarsRoot+"/"+child)
		if errors.Is(err, session.ErrNoNode) {
			return Sidecar{}, nil // it has just stopped
		}
		sidecar := Sidecar{Services: []HostService{}, Follows: []string{}}
		if json.Unmarshal(node.Data, &sidecar) != nil {
			sidecar = Sidecar{}
		}
		return sidecar, err
	})
	sidecars = slices.DeleteFunc(sidecars, func(s Sidecar) bool { return s.Started.IsZero() })
	slices.SortFunc(sidecars, func(a, b Sidecar) int { return cmp.Or(cmp.Compare(a.Host, b.Host), a.Started.Compare(b.Started)) })
	return sidecars, err
}

// SidecarsElsewhere names the environments that have a running sidecar, if the reader's has none.
// The reader then probably has the wrong roots.
func (r Reader) SidecarsElsewhere(ctx context.Context) (environments []string) {
	dir, _ := r.Session.Children(ctx, registry.SidecarsRoot) // this is only advice
	if slices.ContainsFunc(dir.Children, r.Layout.HasSidecar) {
		return nil
	}
	for _, child := range dir.Children {
		environments = append(environments, registry.SidecarEnvironment(child))
	}
	slices.Sort(environments)
	return slices.Compact(environments)
}

// Caller is a program that follows a service. It need not be sending requests.
type Caller struct {
	Host string `json:"host"`
	// Kind is "sidecar", or "dubbo" for a Dubbo consumer. Version is that of either.
	Kind    string `json:"kind"`
	Version string `json:"version,omitempty"`
	Zone    string `json:"zone,omitempty"`
	// Services are those that a sidecar registers, or a consumer's application.
	Services []string `json:"services"`
	// FollowsAll says that it follows every service, and so may never call this one.
	FollowsAll bool `json:"follows_all,omitempty"`
}

// Callers lists those of the sidecars that follow a service, and its Dubbo consumers.
// It costs one request.
func (r Reader) Callers(ctx context.Context, service string, sidecars []Sidecar) ([]Caller, error) {
	callers := []Caller{}
	for _, s := range sidecars {
		if s.FollowsAll || slices.Contains(s.Follows, service) {
			callers = append(callers, Caller{s.Host, "sidecar", s.Version, s.Zone, s.ServiceNames(), s.FollowsAll})
		}
	}
	if r.Layout.Dubbo == "" {
		return callers, nil
	}
	dir, err := r.Session.Children(ctx, r.Layout.Consumers(service))
	if errors.Is(err, session.ErrNoNode) {
		err = nil
	}
	// A program has a node for each of its references.
	seen := map[format.Consumer]bool{}
	slices.Sort(dir.Children)
	for _, child := range dir.Children {
		if consumer, err := format.ParseConsumer(child); err == nil && !seen[consumer] {
			seen[consumer] = true
			callers = append(callers, Caller{Host: consumer.Host, Kind: "dubbo", Version: consumer.Release, Services: strings.Fields(consumer.Application)})
		}
	}
	return callers, err
}

// CallersOfEach gives Callers by the services' names. If a list of consumers is forbidden, the
// error comes with all the rest.
func (r Reader) CallersOfEach(ctx context.Context, services []Service, sidecars []Sidecar) (map[string][]Caller, error) {
	var refusal atomic.Pointer[error]
	lists, err := readEach(ctx, services, func(ctx context.Context, service Service) ([]Caller, error) {
		callers, err := r.Callers(ctx, service.Name, sidecars)
		if errors.Is(err, session.ErrNoAuth) {
			refusal.Store(&err)
			return callers, nil
		}
		return callers, err
	})
	byName := map[string][]Caller{}
	for i, callers := range lists {
		byName[services[i].Name] = callers
	}
	if err == nil && refusal.Load() != nil {
		err = *refusal.Load()
	}
	return byName, err
}
