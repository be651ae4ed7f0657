// Package proxyerr has the errors that the balancer answers with by itself, and their form in HTTP and gRPC.
package proxyerr

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/grpc"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

// errorHeader marks a response as the balancer's own, and holds its reason.
const errorHeader = "X-Zksidecar-Error"

// Reason is why the balancer answered a request itself.
type Reason int

// The reasons.
const (
	UnknownService Reason = iota
	NoInstances
	RegistryUnavailable
	UpstreamFailed
	TimedOut
	Loop
	Forbidden
	MixedProtocols
	BadRequest
	SlowHeaders
	Overloaded
	UnknownMethod
	NotPost
	NotJSON
	TooLarge
	MixedVersions
	// Reasons is the number of them.
	Reasons
)

var reasons = [Reasons]struct {
	code   string
	status int
	grpc   grpc.Code
}{
	UnknownService:      {"unknown-service", http.StatusNotFound, grpc.Unimplemented},
	NoInstances:         {"no-instances", http.StatusServiceUnavailable, grpc.Unavailable},
	RegistryUnavailable: {"registry-unavailable", http.StatusServiceUnavailable, grpc.Unavailable},
	UpstreamFailed:      {"upstream-failed", http.StatusBadGateway, grpc.Unavailable},
	TimedOut:            {"timeout", http.StatusGatewayTimeout, grpc.DeadlineExceeded},
	Loop:                {"loop", http.StatusLoopDetected, grpc.Internal},
	Forbidden:           {"forbidden", http.StatusForbidden, grpc.PermissionDenied},
	MixedProtocols:      {"mixed-protocols", http.StatusConflict, grpc.FailedPrecondition},
	BadRequest:          {"bad-request", http.StatusBadRequest, grpc.Internal},
	SlowHeaders:         {"slow-headers", http.StatusRequestTimeout, grpc.Internal},
	Overloaded:          {"overloaded", http.StatusServiceUnavailable, grpc.Unavailable},
	UnknownMethod:       {"unknown-method", http.StatusNotFound, grpc.Unimplemented},
	NotPost:             {"not-post", http.StatusMethodNotAllowed, grpc.Unimplemented},
	NotJSON:             {"not-json", http.StatusUnsupportedMediaType, grpc.Unimplemented},
	MixedVersions:       {"mixed-versions", http.StatusConflict, grpc.FailedPrecondition},
	TooLarge:            {"too-large", http.StatusRequestEntityTooLarge, grpc.Internal},
}

// String returns the code that stands for r in headers, metrics and logs.
func (r Reason) String() string { return reasons[r].code }

// Error is an error that a client is told.
type Error struct {
	Reason   Reason
	Sentence string
	// ClientLeft says that probably nobody reads the answer, so it is not counted as an error.
	ClientLeft bool
}

// New returns an Error with a formatted sentence.
func New(why Reason, format string, args ...any) *Error {
	return &Error{Reason: why, Sentence: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Sentence }

// Status is that of the response, in HTTP.
func (e *Error) Status() int { return reasons[e.Reason].status }

// Response answers a gRPC call in gRPC's own form, which its client's retry policy needs.
func (e *Error) Response(req *message.Request) (res *message.Response, body []byte) {
	if grpc.IsCall(req) {
		res = &message.Response{Status: http.StatusOK, Header: append(grpc.ErrorHeader(reasons[e.Reason].grpc, "zksidecar: "+e.Sentence), dateField())}
	} else {
		res, body = TextResponse(e.Status(), e.Sentence)
	}
	if e.Reason == NotPost {
		res.Header = append(res.Header, message.NewField("Allow", http.MethodPost))
	}
	res.Header = append(res.Header, message.NewField(errorHeader, e.Reason.String()))
	return res, body
}

// TextResponse is a response of the balancer's own, without the header that names a Reason.
func TextResponse(status int, sentence string) (*message.Response, []byte) {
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
