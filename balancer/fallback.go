package balancer

import (
	"net/netip"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// A call that goes to a policy's fallback is a call of that service: it has that one's policy, pools,
// limits and lease. This file has what the service that was named still has a say in.

// toFallback stands for the instance of each stream that a service has sent to its fallback.
var toFallback netip.AddrPort

// relist gives the newest selection from the service that the call has begun with.
func (c *call) relist() (*catalog.Selection, error) {
	if c.candidates.named.FallbackFor() != "" {
		return c.b.catalog.Fallback(c.name, c.request)
	}
	listed, err := c.b.catalog.Peek(c.name)
	return listed.For(c.request), err
}

// fellBack gives the newest snapshot of the service that was named, if the call goes to its fallback.
func (c *call) fellBack() *catalog.Snapshot {
	if name := c.candidates.named.FallbackFor(); name != "" {
		return c.b.catalog.Snapshot(name)
	}
	return nil
}

// addToFallback holds a stream to a fallback also in the openStreams of the service that was named, and
// returns those, or nil. For them, the fallback leaves when the service has instances again.
func (c *call) addToFallback(stream aborter) *openStreams {
	snap := c.fellBack()
	if snap == nil {
		return nil
	}
	streams := &c.b.clusters.get(snap.Name).streams
	streams.update(snap)
	streams.add(stream, toFallback, new(catalog.Snapshot))
	return streams
}

// untagForFallback gives the fallback the application's cookie as it was set. It follows identifyClient.
func (c *call) untagForFallback(header message.Header) {
	snap := c.fellBack()
	if snap == nil || snap.Policy.Sticky.Name == "" {
		return
	}
	for i := range header {
		if header[i].Kind != message.Cookie {
			continue
		}
		for pair := range strings.SplitSeq(header[i].Value, ";") {
			if name, value, _ := strings.Cut(message.TrimSpace(pair), "="); name == snap.Policy.Sticky.Name {
				header[i].Value, _, _ = untag(header[i].Value, name, value)
			}
		}
	}
}
