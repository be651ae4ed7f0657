package admin

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/zksidecar/zksidecar/internal/api"
)

// access says who may use a route.
type access int

const (
	// anyone is everyone who reaches the port.
	anyone access = iota
	// local is every program on this host.
	local
	// credentials is for a route that uses the sidecar's session for more than a lookup. It is as
	// control if the sidecar has credentials, and otherwise as local.
	credentials
	// control is the programs of root, of the sidecar's user, and of Options.Allowed.
	control
)

// guard refuses the callers that may not use a route.
func (s *Server) guard(rt route) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := s.admit(rt, r); err != nil {
			return err
		}
		return rt.handle(w, r)
	}
}

func (s *Server) admit(rt route, r *http.Request) error {
	switch {
	case (rt.access != anyone || s.opts.Listen.Addr().IsLoopback()) && !literalHost(r.Host):
		return api.Errorf(http.StatusForbidden, "the Host header must be an IP address or localhost")
	case rt.access != anyone && !fromThisHost(r):
		return api.Errorf(http.StatusForbidden, "this route answers only callers on loopback, and none through a proxy")
	case rt.access != anyone && crossOrigin(r) && (!rt.isPage() || !followsLink(r)):
		return api.Errorf(http.StatusForbidden, "this route does not answer pages of other origins")
	}
	return s.checkUser(rt.access, r)
}

func (s *Server) checkUser(needs access, r *http.Request) error {
	switch {
	case needs == control:
		return callerOf(r).check(s.opts.Allowed(), "control this sidecar")
	case needs == credentials && s.opts.HasCredentials:
		return callerOf(r).check(s.opts.Allowed(), "use this sidecar's ZooKeeper credentials")
	default:
		return nil
	}
}

// literalHost refuses a web page that has pointed its own name at loopback.
func literalHost(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	_, err := netip.ParseAddr(name)
	return err == nil || strings.EqualFold(name, "localhost")
}

// fromThisHost does not count a proxy, whose caller could be anywhere. Our own
// balancer is one, if a node in the registry points it at this port.
func fromThisHost(r *http.Request) bool {
	caller, err := netip.ParseAddrPort(r.RemoteAddr)
	proxied := r.Header.Get("Via") != "" || r.Header.Get("X-Forwarded-For") != "" || r.Header.Get("Forwarded") != ""
	return err == nil && caller.Addr().Unmap().IsLoopback() && !proxied
}

// crossOrigin holds for GET too, unlike net/http's protection: a GET here can
// read configuration.
func crossOrigin(r *http.Request) bool {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	return (site != "" && site != "same-origin" && site != "none") || (origin != "" && origin != "http://"+r.Host)
}

// followsLink holds if a browser shows the reply in a tab, where the page with the link cannot read it.
func followsLink(r *http.Request) bool {
	return r.Header.Get("Sec-Fetch-Mode") == "navigate" && r.Header.Get("Sec-Fetch-Dest") == "document"
}
