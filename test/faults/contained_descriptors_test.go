//go:build faults

package faults

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

const fewDescriptors = "ulimit -n 256"

// connect opens n connections, which the test closes at its end, and sends text on each.
func connect(t *testing.T, n int, addr, text string) (conns []net.Conn) {
	for range n {
		conn, err := net.Dial("tcp", addr)
		if errors.Is(err, syscall.ECONNRESET) {
			continue // that is how a tunnel is refused
		} else if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_, _ = io.WriteString(conn, text) // the sidecar may have closed it
		conns = append(conns, conn)
	}
	return conns
}

// http2Start is how a client begins, with the head of a POST unless path is empty.
func http2Start(path string, ended bool) string {
	var block bytes.Buffer
	frames := bytes.NewBufferString(http2.ClientPreface)
	framer, encoder := http2.NewFramer(frames, nil), hpack.NewEncoder(&block)
	_ = framer.WriteSettings()
	if path != "" {
		for _, field := range [][2]string{{":method", "POST"}, {":scheme", "http"}, {":authority", "localhost"}, {":path", path}} {
			_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
		}
		_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: ended})
	}
	return frames.String()
}

func TestContainedWhenIdleClientsCallAHungService(t *testing.T) {
	t.Parallel()
	caller := startLimited(t, fewDescriptors)
	conns := connect(t, 300, caller.Proxy, "")
	caller.AwaitOutput("connections")
	for _, conn := range conns {
		_, _ = io.WriteString(conn, "GET /hung/ HTTP/1.1\r\nHost: localhost\r\n\r\n") // it may have been closed for being idle
	}
	caller.AwaitOutput("refusing requests")
	caller.awaitCall("other")
	caller.expectUnharmed()
}

// awaitCall waits until the clients that came earlier have been served or refused.
func (l *limited) awaitCall(service string) {
	l.t.Helper()
	client := rig.NewClient(l.t, false)
	client.Timeout = 20 * time.Second
	zktest.Eventually(l.t, "a call to "+service+" works", func() bool { return l.call(client, service) == nil })
}

func TestContainedBesideClientsThatFinishNothing(t *testing.T) {
	t.Parallel()
	caller := startLimited(t, fewDescriptors)
	for _, c := range []struct{ name, addr, text string }{
		{"idle after a request", caller.Proxy, "GET /nobody/ HTTP/1.1\r\nHost: localhost\r\n\r\n"},
		{"half a head", caller.Proxy, "GET /other/ HTTP/1.1\r\nHo"},
		{"TLS", caller.Proxy, "\x16\x03\x01\x02\x00\x01"},
		{"idle HTTP/2", caller.Proxy, http2Start("", false)},
		{"hung HTTP/2", caller.Proxy, http2Start("/hung/", true)},
		{"idle CONNECT", caller.Proxy, "CONNECT hung.zk.local:443 HTTP/1.1\r\n\r\n"},
		{"idle TCP", caller.tunnel, ""},
		{"half a body", caller.Proxy, "POST /other/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000\r\n\r\nx"},
	} {
		t.Log(c.name)
		conns := connect(t, 300, c.addr, c.text)
		if c.name == "half a body" {
			time.Sleep(5 * time.Second) // for so long, they keep their service's share
		}
		caller.awaitCall("other")
		caller.expectUnharmed()
		for _, conn := range conns {
			_ = conn.(*net.TCPConn).SetLinger(0)
			conn.Close()
		}
		zktest.Eventually(t, "they have gone", func() bool {
			_, metrics := caller.Get("/metrics")
			return !hasOpenRequests.MatchString(metrics)
		})
	}
}

var hasOpenRequests = regexp.MustCompile(`zksidecar_proxy_open_requests{.*} [1-9]`)

// The limit has room for 180 clients.
func TestContainedClosesNoIdleClientWhileThereIsRoom(t *testing.T) {
	t.Parallel()
	caller := startLimited(t, fewDescriptors)
	conns := connect(t, 160, caller.Proxy, "")
	for range 2 {
		for _, conn := range conns {
			_, _ = io.WriteString(conn, "POST /other/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\n\r\nx")
			res, err := http.ReadResponse(bufio.NewReader(conn), nil)
			if err != nil || res.StatusCode != http.StatusOK {
				t.Fatalf("got %v, and the error %v", res, err)
			}
			res.Body.Close()
		}
	}
}
