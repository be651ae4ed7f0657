package balancer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/dubbo"
	"github.com/zksidecar/zksidecar/balancer/internal/pick"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

// drawProvider passes over the providers that lack the method, as some do during a deployment,
// and those whose token is not known. It takes one that is stopping, and still answers, only if
// no other is left.
func (c *call) drawProvider(now time.Time) (stopping *instance) {
	for req, first := c.draw, true; ; first = false {
		i := c.candidates.set.Draw(now, req)
		if i < 0 {
			return stopping
		}
		in, e := c.candidates.instances[i], &c.candidates.endpoints[i]
		if mayHaveMethod(e, c.method) && !lacksToken(e) {
			if !in.pool.ReadOnly() {
				return in
			}
			stopping = cmp.Or(stopping, in)
		}
		if first {
			req.Excluded = map[*pick.Instance]bool{}
			maps.Copy(req.Excluded, c.draw.Excluded)
		}
		req.Excluded[&in.state] = true
	}
}

// mayHaveMethod takes a node that lists no methods to have all.
func mayHaveMethod(e *catalog.Endpoint, method string) bool {
	return e.HasMethod(method) || e.Methods == "" && dubbo.IsMethodName(method)
}

func lacksToken(e *catalog.Endpoint) bool { return e.NeedsToken && e.Token == (registry.Token{}) }

// noProviderError says why a call's first draw gave nothing.
func (c *call) noProviderError() error {
	all := c.candidates.endpoints
	switch i := slices.IndexFunc(all, func(e catalog.Endpoint) bool { return mayHaveMethod(&e, c.method) }); {
	case i < 0 && len(all) > 0:
		return c.unknownMethodError(c.method, all[0].Methods)
	case i >= 0 && lacksToken(&all[i]):
		return newError(registryUnavailable, "%q needs a token, which is never saved, and ZooKeeper has not given it since this sidecar started", c.name)
	default:
		return newError(noInstances, "%q has no instances left that have the method", c.name)
	}
}

func (c *call) unknownMethodError(method, known string) error {
	if known == "" {
		return newError(unknownMethod, "the path must be the name of a method of %q, not %.100q", c.name, method)
	}
	return newError(unknownMethod, "%q has no method %.100q; it has %.1000q", c.name, method, known)
}
