package balancer_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

// postH2 sends a body over HTTP/2, and reads the whole response.
func (r *rig) postH2(target string, body io.Reader) reply {
	return replyOf(r.h2Client().Post(r.url(target), "text/plain", body))
}

// converse sends the start of a body that stays open, as a gRPC stream's does.
func (r *rig) converse(target, start string) (more io.WriteCloser, got <-chan reply) {
	rest, more := io.Pipe()
	r.t.Cleanup(func() { more.Close() })
	replies := make(chan reply, 1)
	go func() {
		replies <- r.postH2(target, struct {
			io.Reader
			io.Closer
		}{io.MultiReader(strings.NewReader(start), rest), rest})
	}()
	return more, replies
}

func TestInstanceEndsAStreamThatTheClientKeepsOpen(t *testing.T) {
	t.Parallel()
	r := start(t)
	handler := func(w http.ResponseWriter, req *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		word := make([]byte, 3)
		_, _ = io.ReadFull(req.Body, word)
		if string(word) != "die" {
			_, _ = w.Write(word)
			_ = control.Flush()
		}
		if string(word) != "end" {
			conn, _, err := control.Hijack()
			if err != nil {
				panic(http.ErrAbortHandler)
			}
			conn.Close()
		}
	}
	r.publish("two", serveH2C(t, handler).Endpoint)
	r.publish("one", serve(t, handler).Endpoint)

	_, got := r.converse("/two", "end")
	await(t, "the response ends", got).is(t, 200, "end")
	for _, target := range []string{"/two", "/one"} {
		_, got = r.converse(target, "die")
		await(t, "the failure is reported", got).isProxyError(t, 502, "upstream-failed", "no usable answer")
		_, got = r.converse(target, "cut")
		if cut := await(t, "the response breaks", got); cut.err == nil {
			t.Errorf("%s: a cut response came as %+v", target, cut)
		}
	}
	r.dial().send("POST /one HTTP/1.1\nHost: localhost\nContent-Length: 9\n\ndie").reply().isProxyError(t, 502, "upstream-failed", "no usable answer")
	cut := r.dial().send("POST /one HTTP/1.1\nHost: localhost\nContent-Length: 9\n\ncut").reply()
	if cut.err == nil || errors.Is(cut.err, os.ErrDeadlineExceeded) {
		t.Errorf("over HTTP/1.1 a cut response came as %+v", cut)
	}
}

// The two ways in which HTTP/2 says that a request has not been acted on.
var refuseStream = map[string]func(*http2.Framer, uint32) error{
	"GOAWAY":         func(f *http2.Framer, _ uint32) error { return f.WriteGoAway(0, http2.ErrCodeNo, nil) },
	"REFUSED_STREAM": func(f *http2.Framer, id uint32) error { return f.WriteRSTStream(id, http2.ErrCodeRefusedStream) },
}

// refusingStreams takes so many bytes of each request's body, and then refuses it.
func refusingStreams(t *testing.T, after int, how func(*http2.Framer, uint32) error, times *atomic.Int32) catalog.Endpoint {
	return serveFrames(t, func(framer framer) {
		taken := map[uint32]int{}
		_ = framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: uint32(after)})
		_ = framer.WriteWindowUpdate(0, 1<<24)
		for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
			if data, ok := frame.(*http2.DataFrame); ok && taken[data.StreamID] < after {
				taken[data.StreamID] += len(data.Data())
				if taken[data.StreamID] >= after {
					times.Add(1)
					_ = how(framer.Framer, data.StreamID)
				}
			}
		}
	})
}

func TestRefusedStreamMovesOn(t *testing.T) {
	t.Parallel()
	for name, how := range refuseStream {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			willing := serveH2C(t, func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, digest(req.Body)) }).Endpoint
			var times atomic.Int32
			for _, size := range []int{5, 60_000, 1 << 20} {
				body, _ := io.ReadAll(noise(int64(size)))
				unwilling := drawnFirst(refusingStreams(t, min(size, 40_000), how, &times))
				r.publish("orders", unwilling, willing)
				r.postH2("/orders", bytes.NewReader(body)).is(t, 200, digest(bytes.NewReader(body)))
				if got := r.traffic(unwilling); times.Swap(0) != 2 || got.Failures != 0 || !got.EjectedUntil.IsZero() {
					t.Errorf("%d bytes: the instance was not tried twice, or was blamed: %+v", size, got)
				}
			}

			arrived := make(chan struct{})
			r.publish("orders", drawnFirst(refusingStreams(t, 3, how, &times)), serveH2C(t, func(w http.ResponseWriter, req *http.Request) {
				close(arrived)
				echoBody(w, req)
			}).Endpoint)
			more, got := r.converse("/orders", "one")
			await(t, "the open stream moves on", arrived)
			_, _ = io.WriteString(more, "two")
			more.Close()
			await(t, "the response", got).is(t, 200, "onetwo")

			r.publish("orders", drawnFirst(refusingStreams(t, 3<<20, how, &times)), willing)
			r.postH2("/orders", noise(4<<20)).isProxyError(t, 502, "upstream-failed", name)

			times.Store(0)
			r.publish("orders", refusingStreams(t, 1, how, &times))
			r.postH2("/orders", strings.NewReader("x")).isProxyError(t, 502, "upstream-failed", name)
			if n := times.Load(); n != 6 {
				t.Errorf("a lone instance was asked %d times, want 6", n)
			}
		})
	}
}

func TestNotModifiedMayGiveALengthOverHTTP2(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serveH2C(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "123")
		w.WriteHeader(http.StatusNotModified)
	}).Endpoint)
	r.get("/orders").is(t, 304, "")
}

func TestInstanceThatDoesNotStartHTTP2GetsNoRequest(t *testing.T) {
	t.Parallel()
	r := start(t, func(o *balancer.Options) { o.ResponseTimeout = 500 * time.Millisecond })
	frozen, old := serveRaw(t, func(w *rawConn) { _, _ = w.rest() }), answering(t, "HTTP/1.1 400 Bad Request\n\n")
	frozen.Protocol, old.Protocol = registry.H2C, registry.H2C
	r.publish("frozen", frozen)
	r.publish("old", old)
	r.publish("orders", drawnFirst(frozen), serveH2C(t, echoBody).Endpoint)
	r.post("/frozen", "x").isProxyError(t, 504, "timeout", "handshake")
	r.post("/old", "x").isProxyError(t, 502, "upstream-failed", "instead of starting HTTP/2")
	r.post("/orders", "x").is(t, 200, "x")
}

func TestBurstOfFirstRequestsKeepsToTheInstancesStreamLimit(t *testing.T) {
	t.Parallel()
	const limit, burst = 4, 48
	r := start(t)
	var arrived atomic.Int32
	all := make(chan struct{})
	b := newBackend(t, func(w http.ResponseWriter, req *http.Request) {
		if arrived.Add(1) == burst {
			close(all)
		}
		hold(req, all)
		echoBody(w, req)
	})
	b.Protocol = registry.H2C
	b.Config.Protocols = onlyH2C()
	b.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: limit}
	r.publish("orders", b.Endpoint)
	replies := make(chan reply, burst)
	for range burst {
		go func() { replies <- r.post("/orders", "x") }()
	}
	r.awaitMetric(burst, "connections") // and the instance has not yet said a word
	b.Start()
	for range burst {
		await(t, "a reply", replies).is(t, 200, "x")
	}
	if opened, retries := b.opened.Load(), r.metric("retries_total"); opened != burst/limit || retries != 0 {
		t.Errorf("%d connections and %v retries, want %d and none", opened, retries, burst/limit)
	}
}
