package healthcheck

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
)

const userAgent = "zksidecar-check"

// Target is the service to probe.
type Target struct {
	// Addr stands in for the host, or the host and port, that a check leaves out.
	Addr     netip.AddrPort
	Protocol string
	// Resolver looks up the hosts that checks name. Nil is the system's.
	Resolver *net.Resolver
}

// locate completes a check's URL.
func (t Target) locate(c Check) *url.URL {
	u := c.parsedURL()
	// As anywhere else, an HTTP URL with a host and no port means 80 or 443.
	if u.Hostname() == "" || (u.Port() == "" && c.kind != httpGet) {
		u.Host = net.JoinHostPort(cmp.Or(u.Hostname(), t.Addr.Addr().String()), cmp.Or(u.Port(), strconv.Itoa(int(t.Addr.Port()))))
	}
	return u
}

func (t Target) dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Resolver: t.Resolver}).DialContext(ctx, "tcp", address)
}

func (t Target) probeTCP(ctx context.Context, c Check) (string, error) {
	conn, err := t.dial(ctx, t.locate(c).Host)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return "connected to " + conn.RemoteAddr().String(), nil
}

// probeHTTP makes a new connection each time, as a new caller would.
func (t Target) probeHTTP(ctx context.Context, c Check) (string, error) {
	u, protocols := t.locate(c), new(http.Protocols)
	switch {
	case u.Scheme == "" && (t.Protocol == "h2c" || t.Protocol == "grpc"):
		u.Scheme = "http"
		protocols.SetUnencryptedHTTP2(true)
	case u.Scheme == "" && t.Protocol == "https":
		u.Scheme = "https"
		fallthrough
	default:
		u.Scheme = cmp.Or(u.Scheme, "http")
		protocols.SetHTTP1(true)
		protocols.SetHTTP2(true)
	}
	// A certificate is made out to a public name, and says nothing of the local
	// address that a probe knocks on.
	_, notIP := netip.ParseAddr(u.Hostname())
	transport := &http.Transport{
		// The transport dials and shakes hands on a context of its own, which would
		// outlive the probe. Ours closes the socket, whatever state it is in.
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			conn, err := t.dial(ctx, address)
			if err == nil {
				context.AfterFunc(ctx, func() { conn.Close() })
			}
			return conn, err
		},
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: notIP == nil || u.Hostname() == "localhost"},
		Protocols:         protocols,
		DisableKeepAlives: true,
	}
	req := &http.Request{Method: http.MethodGet, URL: u, Header: http.Header{"User-Agent": {userAgent}}}
	if c.kind == anyReply {
		req.Method, u.Path = http.MethodOptions, "*"
	}
	if password, _ := u.User.Password(); u.User != nil {
		req.SetBasicAuth(u.User.Username(), password)
	}
	resp, err := transport.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	// Hanging up in the middle of a reply fills a service's log with broken pipes.
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	if c.kind == httpGet && resp.StatusCode/100 != 2 {
		return "", errors.New(clip(resp.Status + " " + string(body)))
	}
	return clip(resp.Status), nil
}

func (t Target) probeGRPC(ctx context.Context, c Check) (string, error) {
	u := t.locate(c)
	conn, err := grpc.NewClient("passthrough:///"+u.Host, grpc.WithContextDialer(t.dial),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUserAgent(userAgent))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	reply, err := grpc_health_v1.NewHealthClient(conn).Check(ctx,
		&grpc_health_v1.HealthCheckRequest{Service: strings.TrimPrefix(u.Path, "/")})
	if err != nil {
		return "", err
	}
	if reply.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		return "", fmt.Errorf("the service reports %s", reply.GetStatus())
	}
	return reply.GetStatus().String(), nil
}
