// Package api holds the types of the local API, and its client. The server is in
// package admin.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"syscall"
)

// Client calls the local API of a running sidecar.
type Client struct {
	// Addr is the sidecar's --admin, which may be a wildcard.
	Addr netip.AddrPort
}

// Do calls a route whose reply says only that it worked.
func (c Client) Do(ctx context.Context, method, path string, query url.Values) error {
	resp, err := c.send(ctx, method, path, query)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	// Many servers answer 200 to anything, which must not be taken for a finished drain.
	if method != http.MethodGet && resp.StatusCode != http.StatusNoContent {
		return fmt.Errorf("%s answered %s, and is not a sidecar; check --admin", c.Addr, resp.Status)
	}
	return nil
}

// Fetch calls a route and decodes its reply.
func Fetch[T any](ctx context.Context, c Client, method, path string) (T, error) {
	return FetchWith[T](ctx, c, method, path, nil)
}

// FetchWith is Fetch with a query.
func FetchWith[T any](ctx context.Context, c Client, method, path string, query url.Values) (T, error) {
	var body T
	resp, err := c.send(ctx, method, path, query)
	if err != nil {
		return body, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&body); err != nil {
		return body, fmt.Errorf("the reply from %s is not a sidecar's (%w); check --admin", c.Addr, err)
	}
	return body, nil
}

// Reachable is the address at which this host reaches a listener, which may be on a wildcard.
func Reachable(listener netip.AddrPort) netip.AddrPort {
	if listener.Addr().IsUnspecified() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), listener.Port())
	}
	return listener
}

// send gives an *Error for a reply that is not a success.
func (c Client) send(ctx context.Context, method, path string, query url.Values) (*http.Response, error) {
	addr := Reachable(c.Addr)
	req := &http.Request{Method: method, Header: http.Header{}, URL: &url.URL{Scheme: "http", Host: addr.String(), Path: path, RawQuery: query.Encode()}}
	// A transport of our own, because the default one obeys http_proxy.
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req.WithContext(ctx))
	if err != nil {
		if errors.Is(err, syscall.ECONNREFUSED) {
			return nil, fmt.Errorf("no sidecar listens at %s; start one with `zksidecar run`, or give its --admin", addr)
		}
		return nil, fmt.Errorf("the sidecar at %s did not answer: %w", addr, err)
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp, nil
	}
	defer resp.Body.Close()
	failure := &Error{Status: resp.StatusCode}
	if json.NewDecoder(resp.Body).Decode(failure) != nil || failure.Message == "" {
		failure.Message = fmt.Sprintf("%s answered %s, and may not be a sidecar; check --admin", addr, resp.Status)
	}
	return nil, failure
}
