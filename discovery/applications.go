package discovery

import (
	"context"
	"errors"
	"slices"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/application"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// applications finds the providers of an interface that register by application only. A
// service without a mapping costs one request for each connection, and no watch.
type applications struct {
	*application.Reader
	mapping string // its path; empty if there can be none
	// current says that mapped is from the latest read, and that a change will be signalled.
	current bool
	mapped  []string
	// Dubbo 2.7 names applications in the children of the mapping, or of a node in the config center.
	inMapping, inConfig mappedChildren
	// hasChildren says that the mapping has children, or is likely to get some.
	hasChildren bool

	found application.Found
	// refusal is the ACL's error, if it closes the mapping or an application. The providers
	// that register by interface are then all that we know.
	refusal error
}

type mappedChildren struct {
	directory
	names []string
}

// read lists the directory if it is worth a request.
func (m *mappedChildren) read(ctx context.Context, r reader, worth bool) error {
	if !worth {
		m.names, m.current = nil, false
		return nil
	}
	return m.list(ctx, r, func(children []string) { m.names = children })
}

func newApplications(layout registry.Layout, service string, cache *application.Cache) applications {
	a := applications{Reader: application.NewReader(layout, service, cache)}
	if layout.Mappings() != "" && format.IsNodeName(service) {
		a.mapping = layout.Mappings() + "/" + service
		inConfig := layout.ConfigMappings() + "/" + service
		a.inMapping.directory, a.inConfig.directory = directory{path: a.mapping, top: a.mapping}, directory{path: inConfig, top: inConfig}
	}
	return a
}

func (a *applications) invalidate(changes session.Changes) {
	a.current = a.current && !changes.Has(a.mapping)
	a.inMapping.invalidate(changes)
	a.inConfig.invalidate(changes)
	a.Invalidate(changes)
}

// read comes after that of the provider nodes. Its error is one that is worth retrying.
func (a *applications) read(ctx context.Context, r reader, providers map[string]*node) error {
	mappingErr := a.readMapping(ctx, r)
	if !session.Transient(mappingErr) && a.mapping != "" {
		mappingErr = firstError(mappingErr, a.inMapping.read(ctx, r, a.hasChildren), a.inConfig.read(ctx, r, a.mayBeInConfig(r)))
	}
	if session.Transient(mappingErr) {
		return mappingErr
	}
	var byInterface []registry.Instance
	mapped := a.names()
	if len(mapped) > 0 {
		for _, nd := range providers {
			byInterface = append(byInterface, nd.instances...)
		}
	}
	var err error
	a.found, err = a.Read(ctx, r.session, r.watcher, mapped, byInterface)
	if err = firstError(err, mappingErr); session.Inconclusive(err) {
		return err
	}
	a.refusal = err
	return nil
}

// names may repeat an application.
func (a *applications) names() []string {
	return slices.Concat(a.mapped, a.inMapping.names, a.inConfig.names)
}

// mayBeInConfig is false while Dubbo 2.7 has mapped no interface at all.
func (a *applications) mayBeInConfig(r reader) bool {
	if r.watcher == nil {
		return !r.noConfigMappings
	}
	return !r.waiters.awaitInEmptyRoot(a.inConfig.path, r.watcher)
}

func (a *applications) readMapping(ctx context.Context, r reader) error {
	if r.periodic && len(a.names()) > 0 {
		// This catches a lost event.
		a.current = false
		a.Relist()
	}
	if a.mapping == "" || a.current {
		return nil
	}
	var node session.Node
	var err error
	if r.watcher == nil {
		node, err = r.session.Get(ctx, a.mapping)
	} else {
		node, err = r.waiters.watchData(ctx, r.session, r.watcher, a.mapping)
	}
	if err != nil && !errors.Is(err, session.ErrNoNode) {
		return err
	}
	a.mapped, a.current = format.ParseMapping(node.Data), true
	a.hasChildren = err == nil && (node.NumChildren > 0 || format.MappingIsDubbo2s(node.Data))
	return nil
}

// incomplete reports whether some process has yet to say what it offers.
func (a *applications) incomplete() bool { return a.found.Pending || a.found.Problem != nil }
