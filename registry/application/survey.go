package application

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// Survey follows how each provider of a service is registered, as a Dubbo 3 consumer sees that.
// So it does not read Dubbo 2.7's mappings. It belongs to one goroutine.
type Survey struct {
	*Reader
	// Providers and Found are as the last Update left them.
	Providers []format.Provider
	Found     Found

	providers session.DirCache[[]format.Provider]
	mapping   session.NodeCache[string]
}

// NewSurvey returns a Survey that has read nothing. layout.Applications must not be empty.
func NewSurvey(layout registry.Layout, service string) *Survey {
	r := NewReader(layout, service, new(Cache))
	r.asDubbo3 = true
	add := func(child string) []format.Provider {
		providers := format.ParseCalledProviders([]string{child})
		for _, p := range providers {
			r.AddProvider(&p.Instance)
		}
		return providers
	}
	remove := func(providers []format.Provider) {
		for _, p := range providers {
			r.RemoveProvider(&p.Instance)
		}
	}
	return &Survey{
		Reader:    r,
		providers: session.DirCache[[]format.Provider]{Path: layout.Providers(service), Parse: add, Removed: remove},
		mapping:   session.NodeCache[string]{Path: layout.Mapping(service), Parse: func(data []byte) (string, error) { return string(data), nil }},
	}
}

// Update reads what has changed, and signals w when there is more. If w is nil, it reads once.
func (v *Survey) Update(ctx context.Context, s *session.Session, w *session.Watcher) (err error) {
	round := session.Round{Session: s, Watcher: w}
	if err := v.providers.Refresh(ctx, round); err != nil {
		return err
	}
	if err := v.mapping.Refresh(ctx, round); err != nil || v.mapping.Problem != nil {
		return cmp.Or(err, v.mapping.Problem)
	}
	v.Providers = nil
	for _, child := range slices.Sorted(maps.Keys(v.providers.Children)) {
		v.Providers = append(v.Providers, v.providers.Children[child]...)
	}
	v.Found, err = v.Read(ctx, round, format.ParseMapping([]byte(v.mapping.Value)))
	v.TakeChanges() // so that they do not pile up
	v.Found.Only, v.Found.Both = v.only(), v.both(v.Providers)
	return err
}

// only lists, after TakeChanges, the instances that have no node by interface.
func (r *Reader) only() (only []registry.Instance) {
	for p := range r.unlisted {
		for _, in := range p.taken {
			only = append(only, *in)
		}
	}
	return only
}

// both picks, after a Read, the provider nodes whose process is also registered by application.
func (r *Reader) both(providers []format.Provider) (both []registry.Instance) {
	hosts := map[place]bool{}
	for at := range r.processes {
		if r.providers[at] > 0 {
			hosts[place{at.application, hostOf(at.address)}] = true
		}
	}
	for p := range r.unlisted {
		for _, in := range p.instances {
			if r.providers[placeOf(&in)] > 0 {
				hosts[place{in.Application, in.Host}] = true
			}
		}
	}
	for _, p := range providers {
		if in := p.Instance; hosts[place{in.Application, in.Host}] {
			both = append(both, in)
		}
	}
	return both
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // it comes from Instance.HostPort
	return host
}
