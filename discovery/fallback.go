package discovery

import (
	"cmp"
	"context"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// policiesWithoutDirectory follows the policies of services that no root lists. One with a fallback
// keeps its name known: a Curator directory goes with its last instance, and a replica may not have started yet.
type policiesWithoutDirectory map[string]*session.NodeCache[registry.Policy]

// refresh follows the refresh of the roots, and of the directory of policies. It sets r.changed if names gives others.
func (p policiesWithoutDirectory) refresh(ctx context.Context, round session.Round, layout registry.Layout, policies *session.DirCache[struct{}], r *roots) (problem error) {
	wanted := map[string]bool{}
	for child := range policies.Children {
		if service, isOurs := layout.ServiceOfPolicy(child); isOurs && !r.lists(service) {
			wanted[service] = true
		}
	}
	for service, node := range p {
		if !wanted[service] {
			node.Close()
			delete(p, service)
			r.changed = r.changed || node.Value.Fallback != ""
		}
	}
	for service := range wanted {
		if p[service] == nil {
			p[service] = &session.NodeCache[registry.Policy]{Path: layout.Policy(service), Parse: registry.ParsePolicy}
		}
		before := p[service].Value.Fallback
		problem = cmp.Or(problem, p[service].Refresh(ctx, round))
		r.changed = r.changed || p[service].Value.Fallback != before
	}
	return problem
}

func (p policiesWithoutDirectory) names() (names []string) {
	for service, node := range p {
		if node.Value.Fallback != "" {
			names = append(names, service)
		}
	}
	return names
}

// dropExclusiveFallback takes the key out of the policy, so that it is not saved or handed over either.
func (f *serviceWatcher) dropExclusiveFallback(v *view) {
	if v.Policy.Fallback != "" && (f.memory.HasPrimary() || f.primary.isRecorded) {
		v.Policy = v.Policy.WithoutFallback()
		v.PolicyProblem = cmp.Or(v.PolicyProblem, registry.ErrExclusiveFallback.Error())
	}
}
