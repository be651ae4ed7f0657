package balancer

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/fastpath"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
	"github.com/zksidecar/zksidecar/registry"
)

// handshakeTimeout is apart from the connect timeout, which a kernel meets for
// its process: a handshake needs the process itself, and that may be busy.
const handshakeTimeout = 10 * time.Second

var (
	errSlowHandshake = errors.New("it did not finish the handshake in time")
	errNoHTTP2       = errors.New("it closed the connection instead of starting HTTP/2")
)

// keepAlive finds, in about 30 s, a host that died while we were only listening.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 4}

// dial connects to the instance of the current try.
func (c *call) dial(ctx context.Context) (*socket.Conn, error) {
	dialer := net.Dialer{Timeout: c.b.opts.ConnectTimeout, KeepAliveConfig: keepAlive}
	tcp, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, c.instance.addr)
	if err != nil {
		return nil, err
	}
	return socket.New(tcp), nil
}

// link is net/http's connection to an instance. The balancer pools these itself,
// because a Transport sends some requests again by rules of its own.
type link struct {
	*socket.Conn
	client *http.ClientConn
	http2  bool
	stream *stream
}

func (l *link) Close() error {
	l.Conn.Close() // first, or TLS may wait to say goodbye
	return l.client.Close()
}

// dialLink connects and starts HTTP. An HTTPS instance is offered HTTP/2 if offerH2.
func (c *call) dialLink(ctx context.Context, offerH2 bool) (*link, error) {
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, min(handshakeTimeout, cmp.Or(c.b.opts.ResponseTimeout, handshakeTimeout)), errSlowHandshake)
	defer cancel()
	l := &link{Conn: conn, http2: c.instance.speaksH2C()}
	var wire duplex = conn
	if c.instance.protocol == registry.HTTPS {
		secure := tls.Client(conn, c.tlsConfig(offerH2))
		if err := secure.HandshakeContext(ctx); err != nil {
			conn.Close()
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		wire, l.http2 = secure, secure.ConnectionState().NegotiatedProtocol == "h2"
	}
	stream := newStream(wire)
	l.stream = stream

	transport := &http.Transport{
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return stream, nil },
		Protocols:              new(http.Protocols),
		DisableCompression:     true,
		ExpectContinueTimeout:  time.Second,
		MaxResponseHeaderBytes: fastpath.MaxResponseHead,
	}
	transport.Protocols.SetHTTP1(!l.http2)
	transport.Protocols.SetUnencryptedHTTP2(l.http2)
	if l.client, err = transport.NewClientConn(ctx, "http", c.instance.addr.String()); err != nil {
		conn.Close()
		return nil, err
	}
	if !l.http2 {
		return l, nil
	}
	// Until it knows the instance's limit on streams net/http assumes 100, and the
	// requests over the true limit would be refused.
	select {
	case <-stream.settled:
		return l, nil
	case <-stream.closed:
		err = errNoHTTP2
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	l.Close()
	return nil, err
}

// tlsConfig accepts a certificate for the host that the instance registered, or for
// the service's name under one of our domains: few name an IP address.
func (c *call) tlsConfig(offerH2 bool) *tls.Config {
	var names []string
	for _, domain := range c.b.opts.Domains {
		names = append(names, c.candidates.selection.Snapshot.DNSName+"."+domain)
	}
	if _, err := netip.ParseAddr(c.instance.host); err == nil {
		names = append(names, c.instance.host)
	} else {
		names = slices.Insert(names, 0, c.instance.host)
	}
	roots := c.b.opts.RootCAs
	config := &tls.Config{
		ServerName:         names[0],
		InsecureSkipVerify: true, // crypto/tls verifies against one name only
		VerifyConnection: func(state tls.ConnectionState) error {
			leaf := state.PeerCertificates[0]
			named := slices.IndexFunc(names, func(name string) bool { return leaf.VerifyHostname(name) == nil })
			opts := x509.VerifyOptions{DNSName: names[max(named, 0)], Roots: roots, Intermediates: x509.NewCertPool()}
			for _, cert := range state.PeerCertificates[1:] {
				opts.Intermediates.AddCert(cert)
			}
			_, err := leaf.Verify(opts)
			return err
		},
	}
	if offerH2 {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	return config
}
