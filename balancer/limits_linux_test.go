package balancer_test

import (
	"fmt"
	"net/http"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/sys/unix"
)

// startWithMemory makes a balancer that takes GOMEMLIMIT to be so many bytes. The test must not be parallel.
func startWithMemory(t *testing.T, bytes int64) *rig {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(bytes))
	return start(t)
}

func TestLargeResponseIsRefusedOnlyIfItsRequestMayBeRepeated(t *testing.T) {
	r := startWithMemory(t, 32<<20)
	body := strings.Repeat("x", 500_000)
	r.publish("orders", serve(t, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		if req.URL.Path != "/endless" {
			_, _ = w.Write([]byte(body))
			return
		}
		_ = http.NewResponseController(w).Flush()
		<-t.Context().Done()
	}).Endpoint)
	for range 20 {
		r.dial().send("GET /orders/endless HTTP/1.1\nHost: localhost\n\n").head() //nolint:bodyclose // it has no end
	}
	r.get("/orders/").isProxyError(t, 503, "overloaded", "memory")
	r.post("/orders/", "x").is(t, 200, body)
}

func TestAnsweredRequestsDoNotShrinkTheWindowOfNewConnections(t *testing.T) {
	r := startWithMemory(t, 32<<20)
	r.publish("orders", serveRaw(t, func(w *rawConn) {
		if _, err := http.ReadRequest(w.in); err != nil {
			return
		}
		var window uint32
		if raw, err := w.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
					window = info.Snd_wnd
				}
			})
		}
		w.send(fmt.Sprintf("HTTP/1.1 101 Switching Protocols\nConnection: upgrade\nUpgrade: websocket\nWindow: %d\n\n", window))
		<-t.Context().Done()
	}))
	windowOfNext := func() string {
		return r.dial().send("GET /orders HTTP/1.1\nHost: localhost\nConnection: upgrade\nUpgrade: websocket\n\n").head().Header.Get("Window") //nolint:bodyclose // it has none
	}
	first := windowOfNext()
	for open := 1; open < 20; open++ {
		if window := windowOfNext(); window != first {
			t.Fatalf("an instance may send %s bytes at once, but beside %d WebSockets %s", first, open, window)
		}
	}
}

func TestDubboResultThatDoesNotFitSaysThatTheMethodHasRun(t *testing.T) {
	r := startWithMemory(t, 32<<20)
	r.publish("orders", serveDubbo(t, returningName(strings.Repeat("x", 2<<20))).Endpoint)
	r.call("/orders/name", "[]").isProxyError(t, 502, "upstream-failed", "memory")
}

func TestSmallBodyIsSentAgainWhenNoMemoryIsSpare(t *testing.T) {
	const polls = 150
	r := startWithMemory(t, 32<<20)
	posted := make(chan struct{}, 2)
	r.publish("orders", serveFrames(t, func(f framer) {
		_ = f.WriteSettings()
		refused := false
		for frame, err := f.ReadFrame(); err == nil; frame, err = f.ReadFrame() {
			if head, ok := frame.(*http2.HeadersFrame); ok && !head.StreamEnded() {
				posted <- struct{}{}
			} else if data, ok := frame.(*http2.DataFrame); ok && refused {
				f.respond(data.StreamID, "200")
			} else if ok {
				refused = true
				_ = f.WriteRSTStream(data.StreamID, http2.ErrCodeRefusedStream)
			}
		}
	}))
	for range polls {
		r.dial().send(getOrders)
	}
	r.awaitMetric(polls, "open_requests", "orders")
	w := r.dial().send("POST /orders HTTP/1.1\nHost: localhost\nContent-Length: 1\n\n")
	await(t, "the head arrives", posted)
	w.send("x").reply().is(t, 200, "")
}
