package application

import (
	"context"
	"errors"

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

	providersCurrent bool
	mappingCurrent   bool
	mapping          session.Node
	mapped           bool // the mapping exists
}

// NewSurvey returns a Survey that has read nothing. roots.Applications must not be empty.
func NewSurvey(layout registry.Layout, service string) *Survey {
	return &Survey{Reader: &Reader{layout: layout, service: service, cache: new(Cache), asDubbo3: true}}
}

func (v *Survey) mappingPath() string { return v.layout.Mappings() + "/" + v.service }

// Invalidate notes what has to be read again.
func (v *Survey) Invalidate(changes session.Changes) {
	v.Reader.Invalidate(changes)
	v.providersCurrent = v.providersCurrent && !changes.Has(v.layout.Providers(v.service))
	v.mappingCurrent = v.mappingCurrent && !changes.Has(v.mappingPath())
}

// Update reads what has changed. w is as for Reader.Read.
func (v *Survey) Update(ctx context.Context, s *session.Session, w *session.Watcher) (err error) {
	if !v.providersCurrent {
		listing, err := s.WatchChildren(ctx, v.layout.Providers(v.service), w)
		if err != nil && !errors.Is(err, session.ErrNoNode) {
			return err
		}
		v.Providers, v.providersCurrent = format.ParseCalledProviders(listing.Children), true
	}
	if !v.mappingCurrent {
		if v.mapping, err = s.WatchStat(ctx, v.mappingPath(), w); err == nil {
			v.mapping, err = s.Get(ctx, v.mappingPath())
		}
		if err != nil && !errors.Is(err, session.ErrNoNode) {
			return err
		}
		v.mappingCurrent, v.mapped = true, err == nil
	}
	byInterface := make([]registry.Instance, len(v.Providers))
	for i, p := range v.Providers {
		byInterface[i] = p.Instance
	}
	v.Found, err = v.Read(ctx, s, w, format.ParseMapping(v.mapping.Data), byInterface)
	return err
}
