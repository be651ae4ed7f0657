package balancer

import (
	"errors"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

var (
	errResponseTimeout = errors.New("the response timeout passed")
	errUnheard         = errors.New("its host has stopped acknowledging packets")
)

// lastChanceFactor stretches the wait on a silent host for a request that cannot
// move elsewhere: giving up fails it, while the network may yet come back.
const lastChanceFactor = 10

func isOverdue(err error) bool {
	return errors.Is(err, errResponseTimeout) || errors.Is(err, errUnheard)
}

// patience judges a try that has waited so long for a response on conn. It returns
// an error to give up with, or else how long to wait before asking again.
//
// A host that vanishes leaves pooled connections that look sound, and TCP would
// retransmit on them for a quarter of an hour. They get the connect timeout too.
func (c *call) patience(conn *socket.Conn, waited time.Duration) (time.Duration, error) {
	limit, silence := c.b.opts.ResponseTimeout, c.b.opts.ConnectTimeout
	if !c.replayable {
		silence *= lastChanceFactor
	}
	more := silence - waited%silence
	switch {
	case limit > 0 && waited >= limit:
		return 0, errResponseTimeout
	case waited >= silence && conn.Unheard(silence*3/4): // the kernel's clock is coarse
		return 0, errUnheard
	case limit > 0:
		return min(more, limit-waited), nil
	default:
		return more, nil
	}
}
