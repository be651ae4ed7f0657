package healthcheck

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

// anyReplyBodyWait is how long the default check reads a body. The headers have
// already passed it, and a service may answer every request with an endless stream.
const anyReplyBodyWait = 250 * time.Millisecond

func (t Target) probeHTTP(ctx context.Context, c Check, opts Options) (string, error) {
	u := t.completeURL(c)
	h2c := u.Scheme == "" && (t.Protocol == "h2c" || t.Protocol == "grpc" || t.Protocol == "tri")
	if u.Scheme == "" && t.Protocol == "https" {
		u.Scheme = "https"
	}
	u.Scheme = cmp.Or(u.Scheme, "http")
	req := &http.Request{Method: http.MethodGet, URL: u, Header: http.Header{}}
	if c.kind == anyReply {
		// Not GET, which would build the home page at every probe. Not "*", which
		// crashes services that make a URL of the Host and the path.
		req.Method, u.Path = http.MethodOptions, "/"
	}
	if u.User != nil {
		password, _ := u.User.Password()
		req.SetBasicAuth(u.User.Username(), password)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	resp, err := t.roundTrip(ctx, req, opts.Headers, h2c)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if c.kind == anyReply {
		deadline, _ := ctx.Deadline()
		defer time.AfterFunc(min(anyReplyBodyWait, time.Until(deadline)/2), cancel).Stop()
	}
	// Closing in the middle of a reply fills a service's log with broken pipes.
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxBody))
	if c.TestsStatus() && !opts.Statuses.accept(resp.StatusCode) {
		return "", explainStatus(u, resp, string(body), opts)
	}
	return clip(resp.Status), nil
}

// roundTrip makes a new connection, as a new caller would, which ends with ctx.
func (t Target) roundTrip(ctx context.Context, req *http.Request, headers Headers, h2c bool) (*http.Response, error) {
	req.Header.Set("User-Agent", "zksidecar-check")
	headers.applyTo(req)
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(h2c)
	protocols.SetHTTP1(!h2c)
	protocols.SetHTTP2(!h2c)
	transport := &http.Transport{
		// The transport dials and does the TLS handshake on a context of its own, which
		// would outlive the probe.
		DialContext:        func(_ context.Context, _, address string) (net.Conn, error) { return t.dial(ctx, address) },
		TLSClientConfig:    t.tlsConfig(req),
		Protocols:          protocols,
		DisableKeepAlives:  true,
		DisableCompression: true,
	}
	resp, err := transport.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, explainNoReply(req.URL, err, headers)
	}
	return resp, nil
}

// tlsConfig verifies the certificate only if the URL has a host name. A certificate is
// issued for a public name, and says nothing of the local address that a probe connects to.
func (t Target) tlsConfig(req *http.Request) *tls.Config {
	name := (&url.URL{Host: cmp.Or(req.Host, req.URL.Host)}).Hostname()
	config := &tls.Config{ServerName: name, InsecureSkipVerify: true, GetClientCertificate: t.ClientCertificate}
	if _, notIP := netip.ParseAddr(req.URL.Hostname()); notIP != nil && req.URL.Hostname() != "localhost" {
		config.VerifyConnection = func(state tls.ConnectionState) error { return t.verify(state.PeerCertificates, name) }
	}
	return config
}

// verify replaces the library's verification, which takes only one pool of authorities.
func (t Target) verify(chain []*x509.Certificate, name string) error {
	opts := x509.VerifyOptions{DNSName: name, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		opts.Intermediates.AddCert(cert)
	}
	if t.ExtraCAs != nil {
		opts.Roots = t.ExtraCAs()
	}
	_, err := chain[0].Verify(opts)
	if err != nil && opts.Roots != nil {
		opts.Roots = nil
		_, err = chain[0].Verify(opts)
	}
	return err
}
