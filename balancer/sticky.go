package balancer

import (
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/pick"
	"github.com/zksidecar/zksidecar/registry"
)

// hostKey tells this host's loopback clients from those of other hosts.
var hostKey = sync.OnceValue(func() uint64 {
	name, _ := os.Hostname() // without one, such clients still stick
	return pick.HashKey(0, name)
})

// identifyClient tells the draw what the service's policy makes a client stick by. req is
// empty for raw TCP.
func (c *call) identifyClient(peer netip.Addr, req *message.Request) {
	header := req.Header
	switch sticky := c.policy().Sticky; sticky.By {
	case registry.StickyCookie:
		c.readCookies(header)
		return
	case registry.StickyHeader:
		if message.EqualFold(sticky.Name, "host") { // which HTTP/2 has outside the header
			c.draw.Key = pick.HashKey(0, req.Host)
			break
		}
		for i := range header {
			if message.EqualFold(header[i].Name, sticky.Name) {
				c.draw.Key = pick.HashKey(c.draw.Key, header[i].Value)
			}
		}
	case registry.StickySource:
		c.draw.Key = sourceKey(peer, header)
	}
	c.draw.Client = c.draw.Key
}

// sourceKey hashes the client's address. Every host has the same loopback address, which alone
// would send a whole fleet to one instance. So the address that a proxy on this host gives in
// X-Forwarded-For counts instead, or else the host's name counts too.
func sourceKey(source netip.Addr, header message.Header) (key uint64) {
	source = source.Unmap()
	if source.IsLoopback() {
		var last string
		for entry := range header.Tokens(message.ForwardedFor) {
			last = entry
		}
		// Some proxies, such as those of Azure and IIS, add the client's port.
		if host, _, err := net.SplitHostPort(last); err == nil {
			last = host
		}
		if forwarded, err := netip.ParseAddr(strings.Trim(last, "[]")); err == nil {
			source = forwarded.Unmap()
		}
	}
	if source.IsLoopback() {
		key = hostKey()
	}
	return pick.HashKey(key, source.WithZone("").String())
}
