package balancer

import (
	"hash/maphash"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/registry"
)

// hashSeed is for the hashes of paths and clients, which only this process compares.
var hashSeed = maphash.MakeSeed()

// policy is that of the call's service. It follows lookup.
func (c *call) policy() *registry.Policy { return &c.candidates.snapshot.Policy }

// responseTimeout is the service's own once that is known, or else the flag's. Zero is no limit.
func (c *call) responseTimeout() time.Duration {
	if c.candidates != nil && c.policy().ResponseTimeout != nil {
		return *c.policy().ResponseTimeout
	}
	return c.opts.ResponseTimeout
}

func (c *call) isSticky() bool { return c.draw.Cookie != 0 || c.draw.Key != 0 }

// applyPolicy follows find, and comes before the request is rewritten.
func (x *exchange) applyPolicy() {
	policy := x.call.policy()
	if policy.ResponseTimeout != nil {
		x.watchdog.setResponseTimeout(*policy.ResponseTimeout)
	}
	path, _, _ := strings.Cut(x.req.Target, "?")
	x.call.draw.Path = maphash.String(hashSeed, path)
	if policy.Sticky.By != "" {
		x.call.identifyClient(x.peer.Addr(), x.req)
	}
	x.call.untagForFallback(x.req.Header)
}
