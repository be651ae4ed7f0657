package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/application"
)

// NotObeyedBy says which Java callers an override for the instance does not reach, or is empty.
// An instance that a sidecar registers has none, because that sidecar changes its nodes.
func (s Service) NotObeyedBy(ctx context.Context, in Instance) (note string) {
	for _, part := range s.parts {
		note = cmp.Or(note, part.ensemble.notObeyedBy(ctx, part, in))
	}
	return note
}

func (e Ensemble) notObeyedBy(ctx context.Context, service Service, in Instance) string {
	for _, node := range service.nodes {
		if node.HostPort() != in.Address() || node.Sequenced || node.Exclusive || node.Marks != "" {
			continue
		}
		if node.Application == "" {
			return fmt.Sprintf("%s at %s registers itself, so sidecars obey this, and Spring and Curator callers do not", service.Name, in.Address())
		}
		if node.Application == service.Name || slices.Contains(e.applications(ctx, service.Name, *node), node.Application) {
			return fmt.Sprintf("%s at %s is registered by application, and Dubbo 3 consumers that find it that way do not obey this", service.Name, in.Address())
		}
	}
	return ""
}

// applications names those that are registered in the instance's group and version.
func (e Ensemble) applications(ctx context.Context, service string, in registry.Instance) []string {
	if e.Layout.Applications() == "" {
		return nil
	}
	survey := application.NewSurvey(e.Layout, service)
	_ = survey.Update(ctx, e.Session, nil) // this is only advice
	return application.Beside(in, survey.Found)
}
