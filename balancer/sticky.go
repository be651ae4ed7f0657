package balancer

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/pick"
	"github.com/zksidecar/zksidecar/registry"
)

// cookiePrefix is followed by the selectors and the service's DNS name, because a browser sends
// one host's cookies to all of its ports.
const cookiePrefix = "zksidecar-"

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
		c.cookie = readCookie(header, c.candidates.named.DNSName)
		// A client of the whole service stays where it is, if the selectors match that instance.
		c.draw.Cookie = cmp.Or(c.cookie, readCookie(header, c.candidates.snapshot.DNSName))
	case registry.StickyHeader:
		if message.EqualFold(sticky.Header, "host") { // which HTTP/2 has outside the header
			c.draw.Key = pick.HashKey(0, req.Host)
			return
		}
		for i := range header {
			if message.EqualFold(header[i].Name, sticky.Header) {
				c.draw.Key = pick.HashKey(c.draw.Key, header[i].Value)
			}
		}
	case registry.StickySource:
		c.draw.Key = sourceKey(peer, header)
	}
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

// readCookie returns 0 unless the header has our cookie for the name.
func readCookie(header message.Header, dnsName string) uint64 {
	for i := range header {
		if header[i].Kind != message.Cookie {
			continue
		}
		for pair := range strings.SplitSeq(header[i].Value, ";") {
			name, value, _ := strings.Cut(message.TrimSpace(pair), "=")
			if name, ours := strings.CutPrefix(name, cookiePrefix); ours && name == dnsName {
				cookie, _ := strconv.ParseUint(value, 16, 64) // a bad one names no instance
				return cookie
			}
		}
	}
	return 0
}

// cookieOf is the same in every sidecar and release, and after a restart of the instance.
func cookieOf(salt string, addr netip.AddrPort) uint64 {
	sum := sha256.Sum256([]byte(salt + " " + addr.String()))
	return binary.BigEndian.Uint64(sum[:])
}

// isHome reports whether the client's cookie names the instance.
func (c *call) isHome(in *instance) bool {
	return c.draw.Cookie != 0 && c.draw.Cookie == cookieOf(c.policy().Salt, in.addr)
}

// setCookie names the instance that has answered, unless the client's cookie does already. One
// request that the client's own instance did not answer is no reason to move it.
func (x *exchange) setCookie() {
	c := &x.call
	if c.policy().Sticky.By != registry.StickyCookie {
		return
	}
	cookie := cookieOf(c.policy().Salt, c.instance.addr)
	if cookie == c.cookie || c.keepsCookie && cookie != c.draw.Cookie {
		return
	}
	text := fmt.Sprintf("%s%s=%016x; Path=/; HttpOnly", cookiePrefix, c.candidates.named.DNSName, cookie)
	// A browser that held the cookie back from a request from another site, such as the return
	// from a payment, would get a new one and lose its session. None needs Secure.
	if message.EqualFold(x.req.Header.Named("x-forwarded-proto"), "https") {
		text += "; Secure; SameSite=None"
	}
	x.res.Header = append(x.res.Header, message.NewField("Set-Cookie", text))
}
