package balancer

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/registry"
)

// replaceHost obeys the policy's host. The X-Forwarded-Host of a proxy before us stays, because
// that has the client's.
func (x *exchange) replaceHost(host string) {
	if x.req.Host != "" && x.req.Header.Named("x-forwarded-host") == "" {
		x.req.Header.Add("X-Forwarded-Host", x.req.Host)
	}
	x.req.Host = host
}

// restoreHost keeps a client with its own host, where a response names the policy's.
func (x *exchange) restoreHost(host string) {
	scheme := "http"
	if x.call.instance.protocol == registry.HTTPS {
		scheme = "https"
	}
	clientHost := x.req.Header.Named("x-forwarded-host")
	changeURLs(x.res.Header,
		func(link string) string { return withoutOrigin(link, scheme, host) },
		func(cookie string) string { return withoutDomain(cookie, host, clientHost) })
}

// withoutOrigin leaves a link with another scheme or port: as a path, that would redirect to itself.
func withoutOrigin(link, scheme, host string) string {
	rest, found := message.CutPrefixFold(link, scheme+"://")
	if !found {
		rest, found = strings.CutPrefix(link, "//")
	}
	end := strings.IndexAny(rest+"/", "/?#")
	usualPort := ":80"
	if scheme == "https" {
		usualPort = ":443"
	}
	if !found || !strings.EqualFold(strings.TrimSuffix(rest[:end], usualPort), strings.TrimSuffix(host, usualPort)) {
		return link
	}
	path := strings.TrimPrefix(rest[end:], "/")
	if strings.IndexAny(path, "/\\\t") == 0 {
		return link // a browser would take the first segment for a host
	}
	return "/" + path
}

// withoutDomain removes a Domain that is for the instance's host alone, because the client would drop the cookie.
func withoutDomain(cookie, host, clientHost string) string {
	parts := strings.Split(cookie, ";")
	attributes := slices.DeleteFunc(parts[1:], func(part string) bool {
		name, value, _ := strings.Cut(strings.ToLower(part), "=")
		domain := strings.TrimPrefix(message.TrimSpace(value), ".")
		return message.TrimSpace(name) == "domain" && isInDomain(host, domain) && !isInDomain(clientHost, domain)
	})
	return strings.Join(parts[:1+len(attributes)], ";")
}

// tlsNameOf gives the name to ask for in TLS, or "". Servers refuse a Host that differs from it.
func tlsNameOf(policy *registry.Policy) string {
	name := cmp.Or(policy.TLSName, hostnameOf(policy.Host))
	if policy.TLSName == "" && name != "" {
		if _, err := netip.ParseAddr(name); err == nil {
			return ""
		}
	}
	return name
}
