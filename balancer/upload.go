package balancer

import (
	"io"
	"math"
	"net/http"
	"sync/atomic"
	"time"
)

// upload is a request's body on its way through net/http.
type upload struct {
	body io.Reader

	reading  atomic.Bool // we are waiting for the client
	lastRead atomic.Pointer[time.Time]
	complete atomic.Bool
	broken   atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	if u.complete.Load() {
		return 0, io.EOF // net/http may have closed the body by now
	}
	u.reading.Store(true)
	n, err := u.body.Read(p)
	u.lastRead.Store(new(time.Now()))
	u.reading.Store(false)
	if err == io.EOF {
		u.complete.Store(true)
	} else if err != nil {
		u.broken.Store(true)
	}
	return n, err
}

// idle is how long the instance has gone without asking for more of the body. While
// we wait for the client, it has not.
func (u *upload) idle() time.Duration {
	if u.reading.Load() {
		return 0
	}
	if last := u.lastRead.Load(); last != nil {
		return time.Since(*last)
	}
	return math.MaxInt64
}

// tryBody lends the upload to one try. net/http may still read a body after a
// failure, and must not take bytes from under the next try.
type tryBody struct {
	upload *upload
	state  atomic.Int32
}

const (
	bodyUntouched int32 = iota
	bodyTouched
	bodyWithdrawn
)

func (b *tryBody) Read(p []byte) (int, error) {
	if b.state.CompareAndSwap(bodyUntouched, bodyTouched); b.state.Load() == bodyWithdrawn {
		return 0, http.ErrBodyReadAfterClose
	}
	return b.upload.Read(p)
}

// withdraw takes the upload back, and reports whether it is still whole.
func (b *tryBody) withdraw() bool { return b.state.CompareAndSwap(bodyUntouched, bodyWithdrawn) }

func (b *tryBody) Close() error { return nil }
