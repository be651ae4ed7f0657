package admin

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/zksidecar/zksidecar/base/localuser"
	"github.com/zksidecar/zksidecar/internal/api"
)

// ErrHandedOver is a Sidecar's answer to a command that came too late for this process.
var ErrHandedOver = api.Errorf(http.StatusServiceUnavailable, "a new process has taken over; ask again at its --admin")

func (s *Server) upgrade(w http.ResponseWriter, r *http.Request) error {
	force := r.URL.Query().Get("force")
	if r.URL.Query().Has("force") && force != "true" && force != "false" {
		return api.Errorf(http.StatusBadRequest, "force must be true or false")
	}
	upgraded, err := s.opts.Sidecar.Upgrade(r.Context(), force == "true")
	if err != nil {
		return err
	}
	return reply(w, upgraded)
}

func isLeaseUnknown(err error) bool { return statusOf(err) == http.StatusGone }

// orSuccessor passes on the requests that reach this process after another has taken over,
// as they do on a connection that was kept alive. It must stand behind the guard.
func (s *Server) orSuccessor(handle handler) handler {
	if s.opts.Successor == nil {
		return handle
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		if !s.opts.Successor().IsValid() {
			// Neither error comes from a route that reads a body.
			err := handle(w, r)
			if tooLate := errors.Is(err, ErrHandedOver) || isLeaseUnknown(err); !tooLate || !s.opts.Successor().IsValid() {
				return err
			}
		}
		var failure error
		successor := &url.URL{Scheme: "http", Host: api.Reachable(s.opts.Successor()).String()}
		w.Header().Del("X-Content-Type-Options") // the successor sets these too
		w.Header().Del("Cache-Control")
		(&httputil.ReverseProxy{
			Rewrite: func(p *httputil.ProxyRequest) {
				p.SetURL(successor)
				callerOf(r).passOn(p.Out.Header)
			},
			Transport:    &http.Transport{DisableKeepAlives: true},
			ErrorLog:     slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
			ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
		}).ServeHTTP(w, r)
		if failure != nil {
			return api.Errorf(http.StatusServiceUnavailable, "the process that has taken over did not answer: %v", failure)
		}
		return nil
	}
}

// orPredecessors asks the earlier processes for a lease that this one does not know. A lock
// belongs to a session, and so stays with the process that took it.
func (s *Server) orPredecessors(handle handler) handler {
	if s.opts.Predecessors == nil {
		return handle
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		err := handle(w, r)
		if !isLeaseUnknown(err) {
			return err
		}
		for _, socket := range s.opts.Predecessors() {
			if askPredecessor(w, r, socket) {
				return nil
			}
		}
		return err
	}
}

// askPredecessor reports whether it has written the reply.
func askPredecessor(w http.ResponseWriter, r *http.Request, socket string) bool {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	target := *r.URL
	target.Scheme, target.Host = "http", "localhost"
	resp, err := transport.RoundTrip((&http.Request{Method: r.Method, URL: &target, Header: http.Header{}}).WithContext(r.Context()))
	if err != nil {
		return false // it has exited, and its leases have ended
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusGone {
		return false
	}
	w.Header()["Content-Type"] = resp.Header["Content-Type"]
	w.WriteHeader(resp.StatusCode)
	_, _ = io.Copy(w, resp.Body) // fails only if either side has left
	return true
}

// ownUserOnly guards a socket that every local user can open, and that is meant for later processes.
func ownUserOnly(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := callerOf(r).check(localuser.List{}, "use this socket"); err != nil {
			return err
		}
		return handle(w, r)
	}
}

// ServeLeases lets later processes renew and release this one's leases, until ctx ends.
func (s *Server) ServeLeases(ctx context.Context, listener net.Listener) {
	mux := http.NewServeMux()
	for _, r := range s.leaseRoutes() {
		mux.Handle(r.pattern, ownUserOnly(r.handle))
	}
	server := s.newHTTPServer(ctx, mux)
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	_ = server.Serve(listener) // always an error
	finish(ctx, server)
}
