package balancer

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/http1"
	"github.com/zksidecar/zksidecar/balancer/internal/limit"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
	"github.com/zksidecar/zksidecar/balancer/internal/server"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
	"github.com/zksidecar/zksidecar/balancer/internal/upstream"
)

const (
	// maxKept is how much of a body is kept for the next try, in case an HTTP/2
	// instance declines the request.
	maxKept = 256 << 10
	// lastWriteTime is how long an upload may take to end once its response has. The
	// instance may have answered the last write before that write has returned.
	lastWriteTime = 100 * time.Millisecond
	// restTime is how long it may take if the instance has answered early and reads on.
	restTime = 30 * time.Second
)

// upload is a request's body on its way to an instance. What has arrived with the head goes
// out with the head. The rest is copied by a goroutine, so that the response can come at
// any time.
type upload struct {
	client   message.Client
	watchdog *watchdog
	workers  *server.Workers
	status   atomic.Int32 // of the final response, once it has begun
	usage    *limit.Usage
	// mayPause says that a silent client is ordinary, as on a gRPC stream.
	mayPause bool

	// The goroutine owns the rest from its start until done is closed.
	done chan struct{} // nil while there is none
	// start is all that has been read of the body, unless spent. A try sends it first.
	start         message.Piece
	begun, copied bool // start has been read; it no longer points into the client's buffer
	spent         bool
	charged       int64 // for start
	// silence is the current wait for the client, if it may be cut. gaveUp says that it has been.
	silence *limit.Stall
	gaveUp  bool
}

// send sends the head and starts the body.
func (u *upload) send(req *message.Request, to upstream.Lease) (err error) {
	if !u.begun {
		u.begun = true
		u.start, err = u.client.ReadBody(false)
		if err != nil {
			return bodyError(err)
		}
		removeForbiddenTrailers(&u.start)
	}
	taken, err := to.Send(req, u.start)
	if err == nil && (!taken || !u.start.Last) {
		u.done = make(chan struct{})
		instance, keep := to.Instance, to.HTTP1 == nil
		u.workers.Go(func() { u.run(instance, taken, keep) })
	}
	return err
}

func (u *upload) isRunning() bool { return u.done != nil }

func (u *upload) answered(status int) { u.status.Store(int32(status)) }

// run ends without a word if a write fails, because the wait for the response finds the cause.
func (u *upload) run(to message.Instance, startTaken, keep bool) {
	defer close(u.done)
	defer u.watchdog.waitForInstance()
	if !startTaken && to.WriteBody(u.start) != nil {
		return
	}
	for last := u.start.Last; !last; {
		keep = keep && u.status.Load() == 0 && !u.spent
		if !keep {
			u.start = message.Piece{}
			u.spent = true
			u.charge(0)
		} else if !u.copied {
			u.start.Data = bytes.Clone(u.start.Data)
			u.copied = true
			u.charge(int64(cap(u.start.Data)))
		}
		var err error
		last, err = u.copyPiece(to)
		if err != nil {
			u.failed(err)
			return
		}
	}
}

func (u *upload) copyPiece(to message.Instance) (last bool, err error) {
	u.watchdog.waitForClient()
	u.beginSilence()
	_, spliced, err := http1.Splice(to, u.client, func() {
		_ = u.endSilence() // it is called again
		u.watchdog.waitForInstance()
	})
	if spliced {
		return false, cmp.Or(u.endSilence(), err)
	}
	piece, err := u.client.ReadBody(true)
	if err := cmp.Or(u.endSilence(), err); err != nil {
		return false, err
	}
	removeForbiddenTrailers(&piece)
	size := len(u.start.Data) + len(piece.Data)
	u.spent = u.spent || size > maxKept || size > smallBody && !u.usage.HasSpare(int64(len(piece.Data)))
	if !u.spent {
		u.keep(piece)
		u.charge(int64(cap(u.start.Data)))
	}
	u.watchdog.waitForInstance()
	if to.WriteBody(piece) != nil {
		return false, socket.ErrWrite
	}
	return piece.Last, nil
}

// beginSilence comes before a wait for the client. In a shortage that may be cut, unless the
// instance has begun its response.
func (u *upload) beginSilence() {
	if u.mayPause {
		return
	}
	u.silence = u.usage.AwaitClient(func() {
		u.gaveUp = u.status.Load() == 0
		if u.gaveUp {
			u.client.InterruptReads(true)
		}
	})
}

// endSilence returns errSilentClient if a wait has been cut.
func (u *upload) endSilence() error {
	u.silence.End()
	u.silence = nil
	if u.gaveUp {
		return errSilentClient
	}
	return nil
}

// charge sets how many bytes are counted for start.
func (u *upload) charge(size int64) {
	u.usage.Charge(size - u.charged)
	u.charged = size
}

// keep adds a piece to start.
func (u *upload) keep(piece message.Piece) {
	u.start = message.Piece{Data: append(u.start.Data, piece.Data...), Last: piece.Last, Trailer: piece.Trailer}
}

func (u *upload) failed(err error) {
	switch {
	case errors.Is(err, socket.ErrWrite), errors.Is(err, message.ErrInterrupted):
	case u.status.Load() >= http.StatusMultipleChoices:
		u.watchdog.halfClose() // the instance has refused the body, and the client may still read why
	default:
		u.watchdog.abort(bodyError(err))
	}
}

func bodyError(err error) error {
	if errors.Is(err, errSilentClient) {
		return err
	}
	if invalid, ok := errors.AsType[*message.InvalidError](err); ok {
		return proxyerr.New(proxyerr.BadRequest, "the request's body is malformed: %v", invalid)
	}
	return errBodyCutShort
}

// wait returns when the whole body has gone out, or cannot.
func (u *upload) wait() {
	if u.done != nil {
		<-u.done
	}
}

// finish follows a response that the body may outlast. If the instance closes after all, the
// rest is dropped, so that the client can still use its connection as it was told.
func (u *upload) finish(to message.Instance) {
	gaveUp := make(chan struct{})
	timer := time.AfterFunc(restTime, func() {
		defer close(gaveUp)
		u.client.InterruptReads(true)
		to.Abort()
	})
	<-u.done
	for {
		if piece, err := u.client.ReadBody(true); piece.Last || err != nil {
			break
		}
	}
	if !timer.Stop() {
		<-gaveUp
		u.client.InterruptReads(false)
	}
}

// stop ends the goroutine. What the client sends from now on stays for the next try.
func (u *upload) stop(to message.Instance) {
	if u.done == nil {
		return
	}
	select {
	case <-u.done:
	default:
		u.client.InterruptReads(true)
		giveUp := time.AfterFunc(lastWriteTime, to.Abort)
		<-u.done
		if !giveUp.Stop() {
			to.Abort() // so that the connection is not used again before the timer has closed it
		}
		u.client.InterruptReads(false)
	}
	u.done = nil
}

// dropArrived reads the part of the body that came with the head. If that is all of it,
// an HTTP/1 connection can take another request.
func (u *upload) dropArrived() {
	if !u.begun {
		_, _ = u.client.ReadBody(false) // a malformed body only ends the connection
	}
}
