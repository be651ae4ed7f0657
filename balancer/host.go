package balancer

import (
	"cmp"
	"net/netip"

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
