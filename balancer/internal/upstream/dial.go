// Package upstream makes and keeps the connections to instances: TCP, TLS, and a pool
// for each instance.
package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/http1"
	"github.com/zksidecar/zksidecar/balancer/internal/http2"
	"github.com/zksidecar/zksidecar/balancer/internal/limit"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
	"github.com/zksidecar/zksidecar/base/localuser"
)

// handshakeTimeout bounds the start of TLS and HTTP/2. It is apart from the connect timeout, which
// a kernel meets for its process. A handshake needs the process itself, and that may be busy.
const handshakeTimeout = 10 * time.Second

// ErrSlowHandshake says that TLS, HTTP/2 or a Protocol did not start in time.
var ErrSlowHandshake = errors.New("it did not finish the handshake in time")

// keepAlive finds, in about 30 s, a host that died while we were only listening.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 4}

// Settings say how to connect.
type Settings struct {
	ConnectTimeout time.Duration
	// RootCAs verifies HTTPS instances. Nil means the system's.
	RootCAs *x509.CertPool
	// ClientCertificate, unless it is nil, answers an instance that asks for a certificate.
	ClientCertificate func(*tls.CertificateRequestInfo) (*tls.Certificate, error)
	// Domains are those under which a certificate may name the service.
	Domains []string
}

// Target is an instance and the way to talk to it.
type Target struct {
	Addr netip.AddrPort
	// Host is the name or address under which it is registered, and Service the DNS name
	// of its service, without a domain.
	Host, Service string
	// TLS, H2C and Protocol exclude each other. With none, it speaks HTTP/1.
	TLS, H2C bool
	Protocol *Protocol
	// TLSName, unless empty, is a name that its certificate may have.
	TLSName string
	// Usage is that of its service.
	Usage *limit.Usage
}

// dialControl prepares a socket before it connects.
type dialControl = func(network, address string, raw syscall.RawConn) error

// Dialer connects to instances.
type Dialer struct {
	settings atomic.Pointer[Settings]
	readers  sync.WaitGroup // of shared connections
}

// Configure sets the settings for new connections. It must come before the first.
func (d *Dialer) Configure(settings Settings) { d.settings.Store(&settings) }

// Wait returns when every shared connection has been closed.
func (d *Dialer) Wait() { d.readers.Wait() }

// Dial opens a TCP connection for the service that has usage.
func (d *Dialer) Dial(ctx context.Context, addr netip.AddrPort, usage *limit.Usage) (*socket.Conn, error) {
	return d.dial(ctx, addr, usage, nil)
}

func (d *Dialer) dial(ctx context.Context, addr netip.AddrPort, usage *limit.Usage, control dialControl) (*socket.Conn, error) {
	if err := usage.BeginDial(); err != nil {
		return nil, err
	}
	defer usage.EndDial()
	dialer := net.Dialer{Timeout: d.settings.Load().ConnectTimeout, KeepAliveConfig: keepAlive, Control: control}
	tcp, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, addr)
	if err != nil {
		return nil, err
	}
	// The instance may be a sidecar's local API, which must not take our clients for our user.
	if err := localuser.MarkRelayed(tcp); err != nil {
		tcp.Close()
		return nil, err
	}
	conn := socket.New(tcp)
	conn.ChargeTo(usage)
	return conn, nil
}

// dialHTTP returns a connection of one of the two versions. An HTTPS instance is offered
// HTTP/2 if offerH2.
func (d *Dialer) dialHTTP(ctx context.Context, to Target, demand Demand, offerH2 bool) (*http1.InstanceConn, *http2.InstanceConn, error) {
	// All waiting requests may be answered at once, and the kernel takes the data before we can refuse it.
	var control dialControl
	if !to.H2C && !offerH2 && !to.Usage.HasSpare(to.Usage.Unanswered.Load()*socket.BlockedCost) {
		control = socket.UseTinyQueue
	}
	tcp, err := d.dial(ctx, to.Addr, to.Usage, control)
	if err != nil {
		return nil, nil, err
	}
	if !to.TLS && !to.H2C {
		return http1.NewInstanceConn(tcp), nil, nil
	}
	settings := d.settings.Load()
	ctx, cancel := demand.handshakeContext(ctx)
	defer cancel()
	var stream socket.Stream = tcp
	if to.TLS {
		secure := socket.NewTLSClient(tcp, settings.tlsConfig(to, offerH2))
		if err := secure.HandshakeContext(ctx); err != nil {
			tcp.Close()
			return nil, nil, cmp.Or(context.Cause(ctx), err)
		}
		stream = secure
		if secure.ConnectionState().NegotiatedProtocol != "h2" {
			return http1.NewInstanceConn(secure), nil, nil
		}
	}
	conn := http2.NewInstanceConn(stream)
	d.readers.Go(conn.Run)
	if err := conn.AwaitSettings(ctx); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return nil, conn, nil
}

func (d Demand) handshakeContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, min(handshakeTimeout, cmp.Or(d.ResponseTimeout, handshakeTimeout)), ErrSlowHandshake)
}

// tlsConfig accepts a certificate for the host that the instance registered, or for
// the service's name under one of our domains, because few name an IP address. It also accepts
// to.TLSName, if given, and then asks for that.
func (s *Settings) tlsConfig(to Target, offerH2 bool) *tls.Config {
	var names []string
	for _, domain := range s.Domains {
		names = append(names, to.Service+"."+domain)
	}
	if _, err := netip.ParseAddr(to.Host); err == nil {
		names = append(names, to.Host)
	} else {
		names = slices.Insert(names, 0, to.Host)
	}
	if to.TLSName != "" {
		names = slices.Insert(names, 0, to.TLSName)
	}
	config := &tls.Config{
		ServerName:           names[0],
		GetClientCertificate: s.ClientCertificate,
		InsecureSkipVerify:   true, // crypto/tls verifies against one name only
		VerifyConnection: func(state tls.ConnectionState) error {
			leaf := state.PeerCertificates[0]
			named := slices.IndexFunc(names, func(name string) bool { return leaf.VerifyHostname(name) == nil })
			opts := x509.VerifyOptions{DNSName: names[max(named, 0)], Roots: s.RootCAs, Intermediates: x509.NewCertPool()}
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
