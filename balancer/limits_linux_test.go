package balancer_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"golang.org/x/sys/unix"

	"github.com/zksidecar/zksidecar/test/zktest"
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

func TestHTTP2BodiesThatWaitToBeAdmittedAreHeldBack(t *testing.T) {
	const streams, frames, mostWaiting = 1000, 3, 500 // 48 MB in all. The kernel's queues hold up to 200 streams.
	r := startWithMemory(t, 32<<20)
	r.catalog.SetNames([]string{"orders"}) // its lookups wait for the first listing
	conn := r.dial()
	_, err := io.WriteString(conn, http2.ClientPreface)
	must(t, err)
	client := http2.NewFramer(conn, conn.in)
	must(t, client.WriteSettings())
	must(t, client.WriteWindowUpdate(0, 1<<20)) // for the texts of refusals
	var block bytes.Buffer
	for _, field := range [][2]string{{":method", "POST"}, {":scheme", "http"}, {":authority", "localhost"}, {":path", "/orders"}} {
		must(t, hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true}))
	}
	var sent, answered atomic.Int64
	go func() {
		data := make([]byte, 16<<10)
		for id := uint32(1); id < 2*streams; id += 2 { // a failed write shows as a missing answer
			_ = client.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes(), EndHeaders: true})
			for i := range frames {
				_ = client.WriteData(id, i == frames-1, data)
			}
			sent.Add(1)
		}
	}()
	go func() {
		for range (framer{client}).requests {
			answered.Add(1)
		}
	}()
	awaitStandstill(t, &sent, 1)
	if waiting := sent.Load() - answered.Load(); waiting > mostWaiting {
		t.Errorf("the bodies of %d waiting requests were read", waiting)
	}
	r.publish("orders", serve(t, func(_ http.ResponseWriter, req *http.Request) { _, _ = io.Copy(io.Discard, req.Body) }).Endpoint)
	zktest.Eventually(t, "each request is answered", func() bool { return answered.Load() == streams })
}
