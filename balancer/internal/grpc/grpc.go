// Package grpc knows the little of gRPC that a proxy needs: what a call is, and its status.
package grpc

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
)

// Code is a status of gRPC.
type Code int

// The codes that the balancer itself answers with.
const (
	OK                 Code = 0
	Unknown            Code = 2
	DeadlineExceeded   Code = 4
	PermissionDenied   Code = 7
	FailedPrecondition Code = 9
	Unimplemented      Code = 12
	Internal           Code = 13
	Unavailable        Code = 14
	DataLoss           Code = 15
)

var names = strings.Fields(`OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED
	RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED`)

// Name is the one in gRPC's specification, or else the number.
func (code Code) Name() string {
	if code < 0 || int(code) >= len(names) {
		return strconv.Itoa(int(code))
	}
	return names[code]
}

// IsCall reports whether a request is a gRPC call.
func IsCall(req *message.Request) bool {
	rest, found := message.CutPrefixFold(req.Header.Get(message.ContentType), "application/grpc")
	return found && req.Version == message.HTTP2 && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// StatusOf finds the status of a call, which is in the header if the call failed at once.
func StatusOf(header, trailer message.Header) Code {
	text := cmp.Or(trailer.Get(message.GRPCStatus), header.Get(message.GRPCStatus))
	if text == "" {
		return OK
	}
	code, err := strconv.Atoi(text)
	if err != nil {
		return Unknown
	}
	return Code(code)
}

// StatusClass returns the HTTP status that a failed call counts as: 500 if the code blames the
// server, and 400 if it blames the caller.
func (code Code) StatusClass() int {
	switch code {
	case Unknown, DeadlineExceeded, Unimplemented, Internal, Unavailable, DataLoss:
		return http.StatusInternalServerError
	default:
		return http.StatusBadRequest
	}
}

// ErrorHeader is the header of a response that is a status and nothing else.
func ErrorHeader(code Code, text string) message.Header {
	return append(message.Header{message.NewField("Content-Type", "application/grpc")}, StatusFields(code, text)...)
}

// StatusFields is the trailer of a call that has failed.
func StatusFields(code Code, text string) message.Header {
	var escaped strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '%' {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return message.Header{
		message.NewField("Grpc-Status", strconv.Itoa(int(code))),
		message.NewField("Grpc-Message", escaped.String()),
	}
}
