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
	// Home is the reader's name for the ensemble that has the node, if there are several. The node does not have it.
	Home string `json:"home,omitempty"`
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
	lists, err := inEach(r, func(e Ensemble) ([]Sidecar, error) { return e.sidecars(ctx) })
	sidecars := slices.Concat(lists...)
	slices.SortFunc(sidecars, func(a, b Sidecar) int { return cmp.Or(cmp.Compare(a.Host, b.Host), a.Started.Compare(b.Started)) })
	return sidecars, err
}

func (e Ensemble) sidecars(ctx context.Context) ([]Sidecar, error) {
	children, err := e.children(ctx, registry.SidecarsRoot)
	if err != nil {
		return nil, err
	}
	ours := slices.DeleteFunc(children, func(child string) bool { return !e.Layout.HasSidecar(child) })
	sidecars, err := readEach(ctx, ours, func(ctx context.Context, child string) (Sidecar, error) {
		node, err := e.Session.Get(ctx, registry.SidecarsRoot+"/"+child)
		if errors.Is(err, session.ErrNoNode) {
			return Sidecar{}, nil // it has just stopped
		}
		sidecar := Sidecar{Services: []HostService{}, Follows: []string{}}
		if json.Unmarshal(node.Data, &sidecar) != nil {
			sidecar = Sidecar{}
		}
		sidecar.Home = e.Name
		return sidecar, err
	})
	return slices.DeleteFunc(sidecars, func(s Sidecar) bool { return s.Started.IsZero() }), err
}

// SidecarsElsewhere names the environments that have a running sidecar, if this one has none.
// The roots are then probably wrong.
func (e Ensemble) SidecarsElsewhere(ctx context.Context) (environments []string) {
	dir, _ := e.Session.Children(ctx, registry.SidecarsRoot) // this is only advice
	if slices.ContainsFunc(dir.Children, e.Layout.HasSidecar) {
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
	// Ensembles has a sidecar's home, or those in which a consumer is registered, if there are several.
	Ensembles []string `json:"ensembles,omitempty"`
}

// Callers lists those of the sidecars that follow a service, and its Dubbo consumers.
// It costs one request.
func (r Reader) Callers(ctx context.Context, service string, sidecars []Sidecar) ([]Caller, error) {
	callers := []Caller{}
	for _, s := range sidecars {
		if s.FollowsAll || slices.Contains(s.Follows, service) {
			callers = append(callers, Caller{s.Host, "sidecar", s.Version, s.Zone, s.ServiceNames(), s.FollowsAll, strings.Fields(s.Home)})
		}
	}
	lists, err := inEach(r, func(e Ensemble) ([]string, error) {
		if e.Layout.Dubbo == "" {
			return nil, nil
		}
		return e.children(ctx, e.Layout.Consumers(service))
	})
	// A program has a node for each of its references.
	places := map[format.Consumer]int{}
	for i, children := range lists {
		for _, child := range slices.Sorted(slices.Values(children)) {
			consumer, err := format.ParseConsumer(child)
			if err != nil {
				continue
			}
			if _, seen := places[consumer]; !seen {
				places[consumer] = len(callers)
				callers = append(callers, Caller{Host: consumer.Host, Kind: "dubbo", Version: consumer.Release, Services: strings.Fields(consumer.Application)})
			}
			caller := &callers[places[consumer]]
			caller.Ensembles = r.Ensembles[i].addName(caller.Ensembles)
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
