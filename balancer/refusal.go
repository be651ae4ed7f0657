package balancer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"

	"github.com/zksidecar/zksidecar/discovery"
)

// errorHeader marks a response as the balancer's own, and holds its reason.
const errorHeader = "X-Zksidecar-Error"

// reason is why the balancer answered a request itself.
type reason int

const (
	unknownService reason = iota
	noInstances
	registryUnavailable
	upstreamFailed
	timedOut
	loop
	forbidden
	mixedProtocols
	badRequest
	slowHeaders
)

var reasons = [...]struct {
	code   string
	status int
}{
	unknownService:      {"unknown-service", http.StatusNotFound},
	noInstances:         {"no-instances", http.StatusServiceUnavailable},
	registryUnavailable: {"registry-unavailable", http.StatusServiceUnavailable},
	upstreamFailed:      {"upstream-failed", http.StatusBadGateway},
	timedOut:            {"timeout", http.StatusGatewayTimeout},
	loop:                {"loop", http.StatusLoopDetected},
	forbidden:           {"forbidden", http.StatusForbidden},
	mixedProtocols:      {"mixed-protocols", http.StatusConflict},
	badRequest:          {"bad-request", http.StatusBadRequest},
	slowHeaders:         {"slow-headers", http.StatusRequestTimeout},
}

// refusal is an error that a client is told.
type refusal struct {
	reason   reason
	sentence string
}

func refuse(why reason, format string, args ...any) *refusal {
	return &refusal{why, fmt.Sprintf(format, args...)}
}

// refuseLookup explains an error of the catalog.
func refuseLookup(name string, err error) *refusal {
	switch {
	case errors.Is(err, discovery.ErrUnknown), errors.Is(err, discovery.ErrParent):
		return refuse(unknownService, "no service is named %q", name)
	case errors.Is(err, discovery.ErrNoMatch):
		return refuse(noInstances, "no instance matches the selectors in %q", name)
	default:
		return refuse(registryUnavailable, "ZooKeeper cannot be reached or refuses access, and %q has not been read from it", name)
	}
}

// refusalOf makes any failure of a call into what the client is told.
func refusalOf(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	return refuse(upstreamFailed, "%v", err)
}

func (r *refusal) Error() string { return r.sentence }

func (r *refusal) status() int { return reasons[r.reason].status }

func (r *refusal) body() string { return "zksidecar: " + r.sentence + "\n" }

func (r *refusal) render() (http.Header, string) {
	body := r.body()
	return http.Header{
		errorHeader:              {reasons[r.reason].code},
		"Content-Type":           {"text/plain; charset=utf-8"},
		"X-Content-Type-Options": {"nosniff"},
		"Content-Length":         {strconv.Itoa(len(body))},
	}, body
}

func (r *refusal) write(w http.ResponseWriter) {
	header, body := r.render()
	maps.Copy(w.Header(), header)
	w.WriteHeader(r.status())
	_, _ = io.WriteString(w, body) // a client that has gone needs no answer
}

// wire is the refusal as an HTTP/1.1 response.
func (r *refusal) wire(headOnly, closing bool) []byte {
	header, body := r.render()
	if closing {
		header.Set("Connection", "close")
	}
	var out bytes.Buffer
	fmt.Fprintf(&out, "HTTP/1.1 %d %s\r\n", r.status(), http.StatusText(r.status()))
	_ = header.Write(&out) // a Buffer does not fail
	out.WriteString("\r\n")
	if !headOnly {
		out.WriteString(body)
	}
	return out.Bytes()
}
