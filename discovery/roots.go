package discovery

import (
	"context"
	"slices"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// roots are the directories whose children name services.
type roots struct {
	dubbo, curator, mappings, configMappings session.DirCache[struct{}]
	// answered holds those that ZooKeeper has once listed, or forbidden.
	answered map[*session.DirCache[struct{}]]bool
	// changed says that a listing has changed. Whoever acts on it clears it.
	changed bool
}

func newRoots(layout registry.Layout) *roots {
	return &roots{
		dubbo:          session.DirCache[struct{}]{Path: layout.Dubbo, IsRoot: true},
		curator:        session.DirCache[struct{}]{Path: layout.Curator, IsRoot: true},
		mappings:       session.DirCache[struct{}]{Path: layout.Mappings(), IsRoot: true, Root: layout.Dubbo},
		configMappings: session.DirCache[struct{}]{Path: layout.ConfigMappings(), IsRoot: true, Root: layout.Dubbo},
		answered:       map[*session.DirCache[struct{}]]bool{},
		changed:        true,
	}
}

// refresh reports whether every root has answered at some time. With the names of one root only,
// those of the other would be denied to exist.
func (r *roots) refresh(ctx context.Context, round session.Round) (complete bool, problem error) {
	dirs := []*session.DirCache[struct{}]{&r.dubbo, &r.curator, &r.mappings, &r.configMappings}
	for _, dir := range dirs {
		if _, hasConfig := r.dubbo.Children["config"]; dir == &r.configMappings && !hasConfig {
			round.Periodic = false // the Dubbo root's comparison covers it
		}
		before := dir.Stat
		err := dir.Refresh(ctx, round)
		r.changed = r.changed || dir.Stat != before
		if !session.Inconclusive(err) {
			r.answered[dir] = true
		}
		// If the mappings are forbidden, the other names are still complete.
		if dir.Root == "" || session.Inconclusive(err) {
			problem = session.FirstError(problem, err)
		}
	}
	return len(r.answered) == len(dirs), problem
}

func (r *roots) lists(service string) bool {
	_, inDubbo := r.dubbo.Children[registry.JavaEscape(service)]
	_, inCurator := r.curator.Children[service]
	_, inMappings := r.mappings.Children[service]
	_, inConfig := r.configMappings.Children[service]
	return inDubbo || inCurator || inMappings || inConfig
}

// names may repeat a service.
func (r *roots) names() []string {
	names := append([]string{}, slices.Concat(r.curator.Names(), r.mappings.Names(), r.configMappings.Names())...)
	for child := range r.dubbo.Children {
		if name, ok := registry.DubboServiceName(child); ok {
			names = append(names, name)
		}
	}
	return slices.DeleteFunc(names, registry.IsOwnApplication)
}
