package admin

import (
	"bytes"
	"io"
	"net/http"
	"strconv"

	"github.com/zksidecar/zksidecar/internal/api"
)

// maxReason bounds the note that is saved with a maintenance flag.
const maxReason = 500

func hostService(r *http.Request) string { return r.URL.Query().Get("service") }

// unlessAllByMistake refuses a request that would choose every service although it may mean one,
// as with an unset variable in a script, or curl -d service=NAME.
func unlessAllByMistake(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		// Any other body is ignored, because many clients send {} with every POST.
		body, _ := io.ReadAll(io.LimitReader(r.Body, 4<<10))
		switch {
		case hostService(r) != "":
		case r.URL.Query().Has("service"):
			return api.Errorf(http.StatusBadRequest, "the service's name is empty; give a name, or leave it out to choose every service")
		case bytes.Contains(bytes.ToLower(body), []byte("service")):
			return api.Errorf(http.StatusBadRequest, "this route reads no body; its parameters go in the URL's query")
		}
		return handle(w, r)
	}
}

// done is the reply of a route that has nothing to say but that it worked.
func done(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (s *Server) drain(w http.ResponseWriter, r *http.Request) error {
	final, err := strconv.ParseBool(r.URL.Query().Get("final"))
	if err != nil && r.URL.Query().Has("final") {
		return api.Errorf(http.StatusBadRequest, "final must be true or false")
	}
	return done(w, s.opts.Sidecar.Drain(r.Context(), hostService(r), final))
}

func (s *Server) resume(w http.ResponseWriter, r *http.Request) error {
	return done(w, s.opts.Sidecar.Resume(hostService(r)))
}

func (s *Server) heartbeat(w http.ResponseWriter, r *http.Request) error {
	return done(w, s.opts.Sidecar.Heartbeat(hostService(r)))
}

func (s *Server) maintenance(w http.ResponseWriter, r *http.Request) error {
	reason := r.URL.Query().Get("reason")
	if len(reason) > maxReason {
		return api.Errorf(http.StatusBadRequest, "the reason is over the limit of %d bytes", maxReason)
	}
	return done(w, s.opts.Sidecar.SetMaintenance(hostService(r), r.Method == http.MethodPut, reason))
}

func (s *Server) reload(w http.ResponseWriter, r *http.Request) error {
	reloaded, err := s.opts.Sidecar.Reload(r.Context())
	if err != nil {
		return err
	}
	return reply(w, reloaded)
}

func (s *Server) status(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, s.opts.Sidecar.Status())
}
