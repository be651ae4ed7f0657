package balancer

import (
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// maxKept is how much of a body is kept for the next try, in case an HTTP/2
// instance turns the request away.
const maxKept = 256 << 10

var errTryOver = errors.New("the connection closed before the request's body had ended")

// upload is a request's body on its way through net/http. It is lent to one try at
// a time.
//
// net/http reports neither a failure nor the end of a response while it is reading
// the body, and a streaming client may send no more until it has heard. So the
// client is read on another goroutine, and a try can stop waiting for it.
type upload struct {
	request *http.Request

	waiting  atomic.Bool // for the client
	lastRead atomic.Pointer[time.Time]
	complete atomic.Bool
	broken   atomic.Bool

	mu       sync.Mutex // held for the length of a Read
	arriving chan piece // nil unless the client is being read
	unread   piece
}

// piece is the outcome of one read from the client.
type piece struct {
	data []byte
	buf  *socket.Buffer // to be released once data is used up
	err  error
}

func (u *upload) fetch(to chan<- piece) {
	buf := socket.NewBuffer()
	n, err := u.request.Body.Read(buf[:])
	u.complete.Store(err == io.EOF)
	u.broken.Store(err != nil && err != io.EOF)
	to <- piece{buf[:n], buf, err}
}

// take fills p from what the client has sent, and waits if there is nothing.
func (u *upload) take(p []byte, t *tryBody) (int, error) {
	defer func() { u.lastRead.Store(new(time.Now())) }()
	for len(u.unread.data) == 0 && u.unread.err == nil {
		if u.arriving == nil {
			u.arriving = make(chan piece, 1)
			go u.fetch(u.arriving)
		}
		select {
		case u.unread = <-u.arriving:
			u.arriving = nil
		case <-t.closed:
			return 0, errTryOver
		case <-t.link.stream.closed:
			return 0, errTryOver
		}
	}
	n := copy(p, u.unread.data)
	if u.unread.data = u.unread.data[n:]; len(u.unread.data) > 0 {
		return n, nil
	}
	if u.unread.buf != nil {
		u.unread.buf.Release()
		u.unread.buf = nil
	}
	return n, u.unread.err
}

// idle is how long the instance has gone without asking for more of the body. While
// we wait for the client, it has not.
func (u *upload) idle() time.Duration {
	if u.waiting.Load() {
		return 0
	}
	if last := u.lastRead.Load(); last != nil {
		return time.Since(*last)
	}
	return math.MaxInt64
}

// tryBody is the upload as one try sees it.
type tryBody struct {
	upload *upload
	link   *link
	// trailer is the try's own, and is filled when the body ends.
	trailer  http.Header
	answered atomic.Bool // so there will be no other try
	closed   chan struct{}
	closing  sync.Once

	// These are guarded by upload.mu.
	kept  []byte // all that the try has read, unless spent
	spent bool
}

// lend makes the upload the body of out, which is to go over l.
func (u *upload) lend(out *http.Request, l *link) *tryBody {
	t := &tryBody{upload: u, link: l, trailer: out.Trailer.Clone(), closed: make(chan struct{})}
	out.Body, out.Trailer = t, t.trailer
	if t.trailer != nil && !l.http2 {
		out.TransferEncoding = []string{"chunked"} // no other framing has room for one
	}
	return t
}

func (t *tryBody) Read(p []byte) (int, error) {
	u := t.upload
	u.mu.Lock()
	defer u.mu.Unlock()
	select {
	case <-t.closed:
		return 0, errTryOver
	default:
	}
	u.waiting.Store(true)
	n, err := u.take(p, t)
	u.waiting.Store(false)
	if t.link.http2 && !t.spent && !t.answered.Load() && len(t.kept)+n <= maxKept {
		t.kept = append(t.kept, p[:n]...)
	} else if n > 0 {
		t.kept, t.spent = nil, true
	}
	if errors.Is(err, io.EOF) && t.trailer != nil {
		maps.Copy(t.trailer, u.request.Trailer)
	}
	return n, err
}

// Close ends a Read that is waiting. What the client sends stays for the next try.
func (t *tryBody) Close() error {
	t.closing.Do(func() { close(t.closed) })
	return nil
}

// withdraw takes the upload back, and reports whether it is whole again.
func (t *tryBody) withdraw() bool {
	t.Close()
	u := t.upload
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unread.data = append(t.kept, u.unread.data...)
	return !t.spent
}
