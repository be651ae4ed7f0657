package message

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/limit"
)

// Body is the two bodies of one exchange, as one peer sends and receives them. One
// goroutine may read while another writes.
type Body interface {
	// ReadBody returns all of the peer's body that has arrived. If that is nothing, it
	// waits only if wait is true. The piece is valid until the next call, and may hold
	// data even when there is an error.
	ReadBody(wait bool) (Piece, error)
	// WriteBody sends a piece at once, and waits while the peer has no room for it.
	WriteBody(Piece) error
}

// Client is one request of a client, after its head has been read.
type Client interface {
	Body
	// Respond sends a head together with the first piece of its body. An interim
	// response has none.
	Respond(res *Response, first Piece) error
	// InterruptReads makes ReadBody return ErrInterrupted instead of waiting, until it is
	// called with false. No data is lost. Any goroutine may call it.
	InterruptReads(bool)
	// ChargeTo says who pays for the memory of the request from now on.
	ChargeTo(*limit.Usage)
	// Break ends the response so that the client cannot take it to be whole.
	Break(cause error)
}

// Instance is one request to an instance.
type Instance interface {
	Body
	// Send sends a head, and with it the first piece of the body unless that would have
	// to wait. If the piece is taken and is the last, the write may be left to Receive.
	Send(req *Request, first Piece) (taken bool, err error)
	// Receive waits for the next head, which may be an interim one.
	Receive() (*Response, error)
	// Progress says, after a failure, whether the instance may have got some of the
	// request, and whether it had begun to answer.
	Progress() (sent, answering bool)

	// Any goroutine may call the rest.

	// HalfClose tells the instance that the client sends no more, once all of the request
	// has gone out. HTTP/2 cannot say that.
	HalfClose()
	// Unacked reports whether the instance's host has been silent for d.
	Unacked(d time.Duration) bool
	// Abort ends the request, and any call that is waiting.
	Abort()
}

var (
	// ErrInterrupted is the result of Client.InterruptReads.
	ErrInterrupted = errors.New("the read was interrupted")
	// ErrStale says that a connection was not used, because the instance had closed it or
	// written on it.
	ErrStale = errors.New("it closed the connection or wrote on it before it was asked")
	// ErrTooLargeForPeer says that fields were not sent, because they exceed the limit that an
	// HTTP/2 peer has stated. It might end its whole connection over them.
	ErrTooLargeForPeer = errors.New("the fields exceed the peer's limit")
	// ErrRefused says that an instance declined a request, and has not acted on it.
	ErrRefused = errors.New("it declined the request")
	// ErrDeclined is an ErrRefused of an instance that would decline the request again.
	ErrDeclined = fmt.Errorf("%w", ErrRefused)
)

// InvalidError says that a message breaks the rules of HTTP.
type InvalidError struct {
	// Status is the answer that such a request gets.
	Status int
	Cause  string
}

func (e *InvalidError) Error() string { return e.Cause }

// ErrLargeHead says that a request's head exceeds MaxRequestHead.
var ErrLargeHead = &InvalidError{Status: http.StatusRequestHeaderFieldsTooLarge, Cause: "the request's headers exceed 64 KiB"}

// Invalid returns an InvalidError with status 400.
func Invalid(format string, args ...any) error {
	return &InvalidError{Status: http.StatusBadRequest, Cause: fmt.Sprintf(format, args...)}
}
