package discovery

import (
	"context"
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
	mapping session.NodeCache[mapping]
	// Dubbo 2.7 names applications in the children of the mapping, or of a node in the config center.
	inMapping, inConfig session.DirCache[struct{}]

	found application.Found
	// refusal is the ACL's error, if it closes the mapping or an application. The providers
	// that register by interface are then all that we know.
	refusal error
}

type mapping struct {
	applications []string
	isDubbo2s    bool
}

func parseMapping(data []byte) (mapping, error) {
	return mapping{format.ParseMapping(data), format.MappingIsDubbo2s(data)}, nil
}

func newApplications(layout registry.Layout, service string, cache *application.Cache) *applications {
	return &applications{
		Reader:    application.NewReader(layout, service, cache),
		mapping:   session.NodeCache[mapping]{Path: layout.Mapping(service), Root: layout.Mappings(), Parse: parseMapping},
		inMapping: session.DirCache[struct{}]{Path: layout.Mapping(service), Root: layout.Mappings()},
		// Most fleets have no Dubbo 2.7 that maps any interface.
		inConfig: session.DirCache[struct{}]{Path: layout.ConfigMapping(service), Root: layout.ConfigMappings(), TrustsEmptyRoot: true},
	}
}

// refresh comes after that of the provider nodes. Its error is one that is worth retrying.
func (a *applications) refresh(ctx context.Context, round session.Round) error {
	mappingErr := a.refreshMappings(ctx, round)
	if session.Transient(mappingErr) {
		return mappingErr
	}
	found, err := a.Read(ctx, round, a.names())
	a.found = found
	err = session.FirstError(err, mappingErr)
	if session.Inconclusive(err) {
		return err
	}
	a.refusal = err
	return nil
}

func (a *applications) refreshMappings(ctx context.Context, round session.Round) error {
	err := a.mapping.Refresh(ctx, round)
	if session.Transient(err) {
		return err
	}
	var childrenErr error
	// A watch on the children of every mapping would cost each fleet that has no Dubbo 2.7. So the
	// first child of a mapping that Dubbo 3 or a sidecar made is found only by the periodic comparison.
	if a.mapping.Stat.NumChildren > 0 || a.mapping.Value.isDubbo2s {
		childrenErr = a.inMapping.Refresh(ctx, round)
	} else {
		a.inMapping.Close()
	}
	round.Periodic = round.Periodic && a.inConfig.Exists() // otherwise the root's comparison covers it
	return session.FirstError(err, a.mapping.Problem, childrenErr, a.inConfig.Refresh(ctx, round))
}

// names may repeat an application.
func (a *applications) names() []string {
	return slices.Concat(a.mapping.Value.applications, a.inMapping.Names(), a.inConfig.Names())
}

// incomplete reports whether some process has yet to say what it offers.
func (a *applications) incomplete() bool { return a.found.Pending || a.found.Problem != nil }
