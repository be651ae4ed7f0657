package balancer_test

import (
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/registry"
)

// deafen makes the kernel drop every packet for one of the test's own sockets, as
// if its host had lost power.
func deafen(t *testing.T, socket syscall.Conn) {
	raw, err := socket.SyscallConn()
	must(t, err)
	dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	must(t, raw.Control(func(fd uintptr) {
		must(t, unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll))
	}))
}

func shortConnectTimeout(o *balancer.Options) { o.ConnectTimeout = 300 * time.Millisecond }

func TestBlackholeCostsOneConnectTimeout(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
		var config net.ListenConfig
		config.SetMultipathTCP(false) // which takes no filter
		listener, err := config.Listen(t.Context(), "tcp", anyPort.String())
		must(t, err)
		defer listener.Close()
		deafen(t, listener.(*net.TCPListener))
		dead := favoured(endpointAt(listener.Addr(), registry.HTTP))
		r.publish("orders", dead, serve(t, echoBody).Endpoint)

		r.post("/orders", "a").is(t, 200, "a")
		if got := r.traffic(dead); got.Failures != 1 || r.metric("ejections_total") != 1 {
			t.Errorf("traffic %+v, %v ejections", got, r.metric("ejections_total"))
		}
	}, shortConnectTimeout)
}

func TestBlackholeOnAPooledConnection(t *testing.T) {
	onBothPaths(t, func(t *testing.T, r *rig) {
		for _, method := range []string{"GET", "POST"} {
			conns := make(chan *wire, 2)
			dying := favoured(serveRaw(t, func(w *wire) {
				for w.request() != nil {
					conns <- w.send("HTTP/1.1 204 No Content\n\n")
				}
			}))
			r.publish("orders", dying, serve(t, saying("spare")).Endpoint)
			w := r.dial()
			w.send(getOrders).reply().is(t, 204, "")
			deafen(t, await(t, "a connection", conns))

			got := w.send(strings.Replace(getOrders, "GET", method, 1)).reply()
			switch {
			case method == "GET":
				got.is(t, 200, "spare")
			case got.status == 204: // after a stall, a POST rightly takes a new connection
			default:
				got.isRefusal(t, 502, "upstream-failed", "stopped acknowledging")
			}
		}
	}, shortConnectTimeout)
}
