package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/zksidecar/zksidecar/discovery"
)

// handler serves a route. An error that it returns becomes the reply.
type handler func(http.ResponseWriter, *http.Request) error

// Error is a failure with its HTTP status. It is also the body of such a reply.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an Error.
func Errorf(status int, format string, args ...any) error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if err := h(w, r); err != nil {
		writeJSON(w, statusOf(err), Error{Message: err.Error()})
	}
}

func statusOf(err error) int {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Status
	}
	switch {
	case errors.Is(err, discovery.ErrUnknown), errors.Is(err, discovery.ErrParent), errors.Is(err, discovery.ErrNoMatch):
		return http.StatusNotFound
	case errors.Is(err, discovery.ErrUnavailable):
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

// reply sends body with status 200, as the last act of a handler.
func reply[T any](w http.ResponseWriter, body T) error {
	writeJSON(w, http.StatusOK, body)
	return nil
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has left
}
