package discovery

import (
	"cmp"
	"context"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/application"
	"github.com/zksidecar/zksidecar/session"
)

// Survey reads the registry once, with the code that a Tracker reads it with. It sets no
// watch, so it may use a session that goes on.
type Survey struct {
	Session *session.Session
	Layout  registry.Layout

	// noConfigMappings is set by Names. It saves each later Read a request.
	noConfigMappings bool
}

// Contents is what the nodes of one service say.
type Contents struct {
	// Instances has an entry for each node, as the rules leave it. Disabled ones are included.
	Instances []registry.Instance
	// Rules holds the override:// rules by the names of their nodes.
	Rules map[string]registry.Rule
	// Unreadable counts the nodes that were skipped as malformed or forbidden.
	Unreadable int
}

// Names lists the services in both roots. A name may repeat. After an error it
// still gives those that it could read.
func (v *Survey) Names(ctx context.Context) ([]string, error) {
	var dubbo, curator, mapped, configMapped []string
	r := reader{session: v.Session}
	dubboErr := (&directory{path: v.Layout.Dubbo}).list(ctx, r, func(children []string) { dubbo = children })
	curatorErr := (&directory{path: v.Layout.Curator}).list(ctx, r, func(children []string) { curator = children })
	mappedErr := (&directory{path: v.Layout.Mappings()}).list(ctx, r, func(children []string) { mapped = children })
	configErr := (&directory{path: v.Layout.ConfigMappings()}).list(ctx, r, func(children []string) {
		configMapped, v.noConfigMappings = children, len(children) == 0
	})
	if mappedErr = firstError(mappedErr, configErr); !session.Inconclusive(mappedErr) {
		mappedErr = nil // an ACL that closes the mappings leaves the other names complete
	}
	return serviceNames(dubbo, curator, mapped, configMapped), firstError(dubboErr, curatorErr, mappedErr)
}

// Read reads the service with exactly that name. After an error it still gives what it
// could read.
func (v *Survey) Read(ctx context.Context, name string) (Contents, error) {
	n := newNodes(v.Layout, name, new(application.Cache))
	err := n.read(ctx, reader{session: v.Session, noConfigMappings: v.noConfigMappings})
	listed, rules, unreadable := n.content()
	contents := Contents{Rules: rules, Unreadable: unreadable}
	(&retained{listed: listed, rules: rules}).each(name, func(in registry.Instance, _ bool) {
		contents.Instances = append(contents.Instances, in)
	})
	return contents, cmp.Or(err, n.applications.found.Problem)
}
