package balancer

import (
	"errors"
	"net/http"
	"strings"
	"time"
)

// The reasons for resetting an HTTP/2 stream that matter here (RFC 9113, section 7).
const (
	refusedStream   = 7
	cancelledStream = 8
)

// streamError has the fields of net/http's own, which converts itself to any such type.
type streamError struct {
	StreamID, Code uint32
	Cause          error
}

func (streamError) Error() string { return "stream error" }

func isStreamReset(err error, code uint32) bool {
	reset, ok := errors.AsType[streamError](err)
	return ok && reset.Code == code
}

// isTurnedAway reports whether an HTTP/2 instance has vouched that it did not act on
// a request (RFC 9113, section 8.7). net/http exports no value for a GOAWAY that came
// before the request, or crossed with it.
func isTurnedAway(err error) bool {
	return isStreamReset(err, refusedStream) ||
		err.Error() == "http2: client conn not usable" || strings.HasSuffix(err.Error(), "graceful shutdown GOAWAY")
}

// letDeadlinePass waits for a gRPC client to leave, if the instance has cancelled a
// call that has a deadline. Both do so when it passes, and the client is to report
// that, not a failure of the instance.
func letDeadlinePass(req *http.Request, err error) {
	if req.Header["Grpc-Timeout"] != nil && isStreamReset(err, cancelledStream) {
		select {
		case <-req.Context().Done():
		case <-time.After(time.Second):
		}
	}
}
