package balancer

import (
	"errors"
	"net/netip"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/zksidecar/zksidecar/balancer/internal/grpc"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/pick"
	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
	"github.com/zksidecar/zksidecar/balancer/recent"
)

// clientLeft is the outcome of a try whose client did not wait for the answer.
const clientLeft = "client-left"

// tryLog is what a call remembers of its tries, for its record. The try that is answered stays open until the call ends.
type tryLog struct {
	ended           []endedTry
	isOpen          bool
	began, answered time.Time  // of the latest
	span            trace.Span // of the latest; nil unless the call has one
}

// endedTry is how a try ended.
type endedTry struct {
	addr netip.AddrPort
	took time.Duration
	// tunnelTime is no part of took.
	tunnelTime time.Duration

	err  error // nil if it was answered
	sent bool

	status     int // 0 for a tunnel
	grpcStatus grpc.Code
	cut        bool
}

func (c *call) beginTry(now time.Time) {
	c.instance.requests.Add(1)
	c.instance.open.Add(1)
	c.tried.isOpen = true
	c.tried.began = now
	if c.span != nil {
		c.tried.span = c.startTrySpan(now)
	}
}

// endTry counts the latest try, and returns it with its address and duration.
func (c *call) endTry(now time.Time, try endedTry) endedTry {
	c.instance.open.Add(-1)
	c.tried.isOpen = false
	try.addr = c.instance.addr
	try.took = now.Sub(c.tried.began) - try.tunnelTime
	_, failed := try.judge()
	c.cluster().figures.Add(try.addr, now, try.took, failed)
	if c.span != nil {
		c.endTrySpan(now, &try)
	}
	return try
}

// judge gives the word for a try without a whole answer, and says whether the try counts as a failure of its instance.
func (t *endedTry) judge() (word string, failed bool) {
	if t.err == nil {
		if t.cut {
			return cutResponse, true
		}
		return "", resultOf(t.status, t.grpcStatus) == pick.ServerError
	}
	own, isOwn := errors.AsType[*proxyerr.Error](t.err)
	switch {
	case errors.Is(t.err, errClientGone), isOwn && own.ClientLeft && own.Reason != proxyerr.BadRequest:
		return clientLeft, true // which is how a hung instance looks to clients with a timeout
	case errors.Is(t.err, errOvertaken):
		return "overtaken", false
	case isOwn:
		return own.Reason.String(), false
	case isShortage(t.err):
		return proxyerr.Overloaded.String(), false
	case errors.Is(t.err, message.ErrRefused):
		return "declined", false
	case isOverdue(t.err):
		return "timeout", true
	case t.sent:
		return "no-answer", true
	default:
		return "unreachable", true
	}
}

func (t *endedTry) describe() recent.Try {
	try := recent.Try{Instance: t.addr, Duration: t.took}
	try.Outcome, try.Failed = t.judge()
	switch {
	case t.err != nil:
		try.Cause = recent.Text(t.err.Error())
	case t.cut:
	case t.grpcStatus != grpc.OK:
		try.Outcome = "grpc-" + strconv.Itoa(int(t.grpcStatus))
	case t.status == 0:
		try.Outcome = "connected"
	default:
		try.Outcome = strconv.Itoa(t.status)
	}
	return try
}
