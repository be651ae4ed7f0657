package balancer

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/discovery/catalog"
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
	overloaded
	unknownMethod
	notPost
	notJSON
	tooLarge
)

var reasons = [...]struct {
	code   string
	status int
	grpc   grpcCode
}{
	unknownService:      {"unknown-service", http.StatusNotFound, grpcUnimplemented},
	noInstances:         {"no-instances", http.StatusServiceUnavailable, grpcUnavailable},
	registryUnavailable: {"registry-unavailable", http.StatusServiceUnavailable, grpcUnavailable},
	upstreamFailed:      {"upstream-failed", http.StatusBadGateway, grpcUnavailable},
	timedOut:            {"timeout", http.StatusGatewayTimeout, grpcDeadlineExceeded},
	loop:                {"loop", http.StatusLoopDetected, grpcInternal},
	forbidden:           {"forbidden", http.StatusForbidden, grpcPermissionDenied},
	mixedProtocols:      {"mixed-protocols", http.StatusConflict, grpcFailedPrecondition},
	badRequest:          {"bad-request", http.StatusBadRequest, grpcInternal},
	slowHeaders:         {"slow-headers", http.StatusRequestTimeout, grpcInternal},
	overloaded:          {"overloaded", http.StatusServiceUnavailable, grpcUnavailable},
	unknownMethod:       {"unknown-method", http.StatusNotFound, grpcUnimplemented},
	notPost:             {"not-post", http.StatusMethodNotAllowed, grpcUnimplemented},
	notJSON:             {"not-json", http.StatusUnsupportedMediaType, grpcUnimplemented},
	tooLarge:            {"too-large", http.StatusRequestEntityTooLarge, grpcInternal},
}

// proxyError is an error that a client is told.
type proxyError struct {
	reason   reason
	sentence string
	// clientLeft says that probably nobody reads the answer, so it is not counted as an error.
	clientLeft bool
}

var (
	errStopping             = &proxyError{upstreamFailed, "the sidecar stopped before an instance had answered", false}
	errBodyCutShort         = &proxyError{badRequest, "the request's body is cut short", true}
	errClosedAfterHalfClose = &proxyError{upstreamFailed, "the client closed its side, and the instance then closed without an answer", true}
	errHalfClosedTimeout    = &proxyError{timedOut, "the client closed its side, and the instance sent nothing for a minute", true}
)

func newError(why reason, format string, args ...any) *proxyError {
	return &proxyError{reason: why, sentence: fmt.Sprintf(format, args...)}
}

// lookupError explains an error of the catalog.
func lookupError(name string, err error) *proxyError {
	switch {
	case errors.Is(err, catalog.ErrUnknown), errors.Is(err, catalog.ErrParent):
		return newError(unknownService, "no service is named %q", name)
	case errors.Is(err, catalog.ErrNoMatch):
		return newError(noInstances, "no instance matches the selectors in %q", name)
	default:
		return newError(registryUnavailable, "ZooKeeper cannot be reached or refuses access, and %q has not been read from it", name)
	}
}

func (e *proxyError) Error() string { return e.sentence }

func (e *proxyError) status() int { return reasons[e.reason].status }

// response answers a gRPC call in gRPC's own form, which its client's retry policy needs.
func (e *proxyError) response(req *message.Request) (res *message.Response, body []byte) {
	if isGRPC(req) {
		res = &message.Response{Status: http.StatusOK, Header: append(grpcError(reasons[e.reason].grpc, "zksidecar: "+e.sentence), dateField())}
	} else {
		res, body = textResponse(e.status(), e.sentence)
	}
	if e.reason == notPost {
		res.Header = append(res.Header, message.NewField("Allow", http.MethodPost))
	}
	res.Header = append(res.Header, message.NewField(errorHeader, reasons[e.reason].code))
	return res, body
}

func textResponse(status int, sentence string) (*message.Response, []byte) {
	body := []byte("zksidecar: " + sentence + "\n")
	return &message.Response{Status: status, Reason: http.StatusText(status), Length: int64(len(body)), Header: message.Header{
		dateField(),
		message.NewField("Content-Type", "text/plain; charset=utf-8"),
		message.NewField("X-Content-Type-Options", "nosniff"),
		message.NewField("Content-Length", strconv.Itoa(len(body))),
	}}, body
}

func dateField() message.Field {
	return message.NewField("Date", time.Now().UTC().Format(http.TimeFormat))
}
