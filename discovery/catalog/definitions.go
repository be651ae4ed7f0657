package catalog

import (
	"context"

	"github.com/zksidecar/zksidecar/registry"
)

// DefinitionSource finds a Definition. It waits up to FirstLookupWait.
type DefinitionSource func(ctx context.Context, service string, in *registry.Instance) *registry.Definition

// SetDefinitionSource says where Definition looks.
func (c *Catalog) SetDefinitionSource(source DefinitionSource) { c.definitions.Store(&source) }

// Definition returns what an instance's application has published about the service with that
// registry name. It returns nil if there is nothing, or if it has never been possible to read it.
func (c *Catalog) Definition(ctx context.Context, service string, in *registry.Instance) *registry.Definition {
	if source := c.definitions.Load(); source != nil {
		return (*source)(ctx, service, in)
	}
	return nil
}
