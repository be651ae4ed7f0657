package admin

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"
)

// retireGrace is how long a retired server keeps idle connections open. A busy client uses
// its connection once more in that time, and is told to close it.
const retireGrace = 2 * time.Second

// Attach gives the server its socket, which is bound to Options.Listen. Run closes it.
func (s *Server) Attach(listener *net.TCPListener) { s.listener = listener }

// Addr is the bound address, after Attach.
func (s *Server) Addr() netip.AddrPort {
	return netip.AddrPortFrom(s.opts.Listen.Addr(), s.listener.Addr().(*net.TCPAddr).AddrPort().Port())
}

// Retire closes the socket. Run returns when the open requests have been answered.
func (s *Server) Retire() {
	s.listener.Close()
	s.retire() // only now, so that a tail that connects again reaches the next server
}

// Run serves until ctx ends, which also ends the requests that are waiting.
func (s *Server) Run(ctx context.Context) error {
	handler := s.Handler()
	server := s.newHTTPServer(ctx, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.retired.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	}))
	stopAccepting := context.AfterFunc(ctx, func() { s.listener.Close() })
	defer stopAccepting()
	if err := server.Serve(s.listener); !errors.Is(err, net.ErrClosed) {
		return errors.Join(err, server.Close())
	}
	select {
	case <-time.After(retireGrace):
		_ = server.Shutdown(ctx) // fails if ctx ends
	case <-ctx.Done():
	}
	finish(ctx, server)
	return nil
}

func (s *Server) newHTTPServer(ctx context.Context, handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext:       withCaller,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
}

// finish closes a server. Any handlers have seen ctx end, and need only a moment to reply.
func finish(ctx context.Context, server *http.Server) {
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		server.Close()
	}
}
