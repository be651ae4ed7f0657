package balancer

import (
	"net/netip"
	"net/url"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// route is where a request is going.
type route struct {
	name string // for the catalog
	// prefix is the first segment of the target, as sent, if that gave the name.
	prefix string
	// bare says that no slash followed the prefix.
	bare bool
}

// route finds the service that a request names. The result may share its memory.
func (p *port) route(req *message.Request, domains []string) (route, error) {
	hostname := hostnameOf(req.Host)
	name, ours := catalog.CutDomain(hostname, domains)
	switch {
	case req.Proxied && !ours:
		return route{}, proxyerr.New(proxyerr.Forbidden, "this proxy reaches only names under %s, and %q is not one", domainList(domains), hostname)
	case p.Service != "":
		return route{name: p.Service}, nil
	case ours:
		return route{name: name}, nil
	case p.Loopback && !namesThisHost(hostname):
		// A web page can point a name of its own at 127.0.0.1, and then read replies.
		return route{}, proxyerr.New(proxyerr.Forbidden, "the Host must be a name under %s, an IP address or localhost, not %q", domainList(domains), hostname)
	default:
		return routeByPath(req.Target, domains)
	}
}

func routeByPath(target string, domains []string) (route, error) {
	segment, rooted := strings.CutPrefix(target, "/")
	if end := strings.IndexAny(segment, "/?"); end >= 0 {
		segment = segment[:end]
	}
	name, err := url.PathUnescape(segment)
	if !rooted || name == "" || err != nil {
		return route{}, proxyerr.New(proxyerr.UnknownService, "name a service in the path, as in /orders/items, or in the Host, under %s", domainList(domains))
	}
	name, _ = catalog.CutDomain(name, domains)
	return route{name: name, prefix: target[:1+len(segment)]}, nil
}

func domainList(domains []string) string { return strings.Join(domains, " or ") }

// hostnameOf returns a Host header in lower case, without port, brackets or final dot.
func hostnameOf(host string) string {
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	if strings.HasPrefix(host, "[") {
		host = strings.TrimSuffix(host[1:], "]")
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// namesThisHost accepts the host names that no outsider's DNS controls. HTTP/1.0
// may give none.
func namesThisHost(hostname string) bool {
	if hostname == "" || hostname == "localhost" {
		return true
	}
	_, err := netip.ParseAddr(hostname)
	return err == nil
}
