package admin

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/internal/api"
)

// handler serves a route. An error that it returns becomes the reply.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	switch err := h(w, r); {
	case err == nil:
	case strings.HasPrefix(r.Header.Get("Accept"), "text/html,application/xhtml+xml") && !strings.HasPrefix(r.URL.Path, "/v1/"):
		http.Error(w, "zksidecar: "+err.Error(), statusOf(err)) // for a person at a browser
	default:
		writeJSON(w, statusOf(err), api.Error{Message: err.Error()})
	}
}

func statusOf(err error) int {
	if known, ok := errors.AsType[*api.Error](err); ok {
		return known.Status
	}
	switch {
	case errors.Is(err, catalog.ErrUnknown), errors.Is(err, catalog.ErrParent), errors.Is(err, catalog.ErrNoMatch):
		return http.StatusNotFound
	case errors.Is(err, catalog.ErrUnavailable):
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

// reply sends body with status 200. The handler must write nothing more.
func reply[T any](w http.ResponseWriter, body T) error {
	writeJSON(w, http.StatusOK, body)
	return nil
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has left
}
