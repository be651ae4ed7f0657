package balancer_test

import (
	"context"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// dropPackets makes the kernel drop every packet for one of the test's own sockets, as
// if its host had lost power.
func dropPackets(t *testing.T, socket syscall.Conn) {
	raw, err := socket.SyscallConn()
	must(t, err)
	dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	must(t, raw.Control(func(fd uintptr) {
		must(t, unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll))
	}))
}

// host is a listener that can vanish, together with its connections.
type host struct {
	net.Listener
	t        *testing.T
	accepted chan net.Conn
}

func listenOnHost(t *testing.T) host {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // which takes no filter
	listener, err := config.Listen(t.Context(), "tcp", anyPort.String())
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return host{listener, t, make(chan net.Conn, 100)}
}

func (h host) Accept() (net.Conn, error) {
	conn, err := h.Listener.Accept()
	if err == nil {
		h.accepted <- conn
	}
	return conn, err
}

func (h host) vanish() {
	dropPackets(h.t, h.Listener.(syscall.Conn))
	for len(h.accepted) > 0 {
		dropPackets(h.t, (<-h.accepted).(syscall.Conn))
	}
}

func shortConnectTimeout(o *balancer.Options) { o.ConnectTimeout = 300 * time.Millisecond }

func TestBlackholeCostsOneConnectTimeout(t *testing.T) {
	t.Parallel()
	r := start(t, shortConnectTimeout)
	listener := listenOnHost(t)
	listener.vanish()
	dead := drawnFirst(endpointAt(listener.Addr(), registry.HTTP))
	r.publish("orders", dead, serve(t, echoBody).Endpoint)

	r.post("/orders", "a").is(t, 200, "a")
	if got := r.traffic(dead); got.Failures != 1 || r.metric("ejections_total") != 1 {
		t.Errorf("traffic %+v, %v ejections", got, r.metric("ejections_total"))
	}
}

func TestBlackholeOnAPooledConnection(t *testing.T) {
	t.Parallel()
	r := start(t, shortConnectTimeout)
	for _, method := range []string{"GET", "POST"} {
		conns := make(chan *rawConn, 2)
		dying := drawnFirst(serveRaw(t, func(w *rawConn) {
			for w.request() != nil {
				conns <- w.send("HTTP/1.1 204 No Content\n\n")
			}
		}))
		r.publish("orders", dying, serve(t, saying("spare")).Endpoint)
		w := r.dial()
		w.send(getOrders).reply().is(t, 204, "")
		dropPackets(t, await(t, "a connection", conns))

		got := w.send(strings.Replace(getOrders, "GET", method, 1)).reply()
		switch {
		case method == "GET":
			got.is(t, 200, "spare")
		case got.status == 204: // after a stall, a POST rightly takes a new connection
		default:
			got.isProxyError(t, 502, "upstream-failed", "stopped acknowledging")
		}
	}
}

// Every call gives up before the balancer would, so none is there to see it fail.
func TestBlackholeIsEjectedUnderCallsWithShortDeadlines(t *testing.T) {
	t.Parallel()
	r, dying := start(t, shortConnectTimeout), listenOnHost(t)
	_, instance := serveGRPCOn(t, dying, handling(func(stream grpc.ServerStream) error { return stream.SendMsg(wrapperspb.Bool(true)) }))
	r.publish("orders", instance)
	conn := r.dialGRPC()
	call := func(within time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), within)
		defer cancel()
		return conn.Invoke(ctx, "/a/B", wrapperspb.Bool(true), new(wrapperspb.BoolValue))
	}
	must(t, call(testTimeout))
	dying.vanish()
	zktest.Eventually(t, "it is ejected", func() bool { return call(100*time.Millisecond) != nil && r.metric("ejections_total") > 0 })
}

// TCP alone would send the data again for a quarter of an hour.
func TestTunnelEndsWhenItsHostVanishes(t *testing.T) {
	t.Parallel()
	r, port := startTCP(t, "db")
	conns := make(chan *rawConn)
	r.publish("db", serveRaw(t, func(w *rawConn) {
		conns <- w
		<-t.Context().Done()
	}))
	open := func() (client, server *rawConn) {
		client = r.dialPort(port)
		must(t, client.SetDeadline(time.Now().Add(2*time.Minute)))
		return client, await(t, "a connection", conns)
	}
	// A host that is alive and does not read keeps its tunnel.
	stalled, slowReader := open()
	go func() {
		_, _ = io.Copy(stalled, noise(32<<20))
		_ = stalled.CloseWrite()
	}()

	client, vanishing := open()
	dropPackets(t, vanishing)
	if _, err := client.send("query").rest(); !isReset(err) {
		t.Errorf("the client saw %v", err)
	}
	if got, want := digest(slowReader.in), digest(noise(32<<20)); got != want {
		t.Errorf("the slow reader got %s, want %s", got, want)
	}
}
