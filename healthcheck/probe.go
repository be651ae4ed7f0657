package healthcheck

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"net/url"
	"strconv"

	"github.com/zksidecar/zksidecar/base/tcpprobe"
)

// maxBody is how much of a reply is read.
const maxBody = 64 << 10

// Target is the service to probe.
type Target struct {
	// Addr supplies the host, or the host and port, that a check leaves out.
	Addr netip.AddrPort
	// Name, unless it is empty, is a host that takes the place of the IP address in Addr.
	Name     string
	Protocol string
	// Resolver looks up the hosts that checks name. Nil is the system's.
	Resolver *net.Resolver
	// ExtraCAs gives the authorities to trust beside the host's. It may be nil, or give nil.
	ExtraCAs func() *x509.CertPool
	// ClientCertificate, unless it is nil, answers an HTTPS service that asks for a certificate.
	ClientCertificate func(*tls.CertificateRequestInfo) (*tls.Certificate, error)
	// OnSign, unless it is nil, is told when the Sign may have changed. Each failed probe then also tries the port.
	OnSign func(Sign)
	// HasRisen, unless it is nil, is asked if a check's first probe passes. It reports whether an
	// earlier process has already seen enough passes.
	HasRisen func() bool
}

func (t Target) host() string { return cmp.Or(t.Name, t.Addr.Addr().String()) }

// HostPort is where a check that names no host goes.
func (t Target) HostPort() string {
	return net.JoinHostPort(t.host(), strconv.Itoa(int(t.Addr.Port())))
}

// completeURL completes a check's URL.
func (t Target) completeURL(c Check) *url.URL {
	u := c.parsedURL()
	// As anywhere else, an HTTP URL with a host and no port means 80 or 443.
	if u.Hostname() == "" || (u.Port() == "" && c.kind != httpGet) {
		u.Host = net.JoinHostPort(cmp.Or(u.Hostname(), t.host()), cmp.Or(u.Port(), strconv.Itoa(int(t.Addr.Port()))))
	}
	return u
}

// dial opens a connection that closes when ctx ends, whatever state it is in.
func (t Target) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Resolver: t.Resolver}).DialContext(ctx, "tcp", address)
	if err == nil {
		context.AfterFunc(ctx, func() { conn.Close() })
	}
	return conn, err
}

func (t Target) probeTCP(ctx context.Context, c Check) (string, error) {
	addr, err := tcpprobe.Probe(ctx, t.Resolver, t.completeURL(c).Host)
	if err != nil {
		return "", err
	}
	return "connected to " + addr.String(), nil
}
