package balancer_test

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/registry"
)

// Each call sends a body and gets one of the same size.
func BenchmarkBody(b *testing.B) {
	for _, protocol := range []string{registry.HTTP, registry.H2C} {
		for _, size := range []int{10, 16 << 20} {
			b.Run(protocol+" "+strconv.Itoa(size), func(b *testing.B) {
				r, body := start(b), make([]byte, size)
				instance := newBackend(b, func(w http.ResponseWriter, req *http.Request) {
					_, _ = io.Copy(io.Discard, req.Body)
					w.Header().Set("Content-Length", strconv.Itoa(size))
					_, _ = w.Write(body)
				})
				client := r.client
				if protocol == registry.H2C {
					client = r.h2Client()
					instance.Protocol, instance.Config.Protocols = protocol, onlyH2C()
				}
				instance.Start()
				r.publish("orders", instance.Endpoint)
				for b.Loop() {
					res, err := client.Post(r.url("/orders/"), "", bytes.NewReader(body))
					must(b, err)
					_, err = io.Copy(io.Discard, res.Body)
					must(b, err)
					res.Body.Close()
				}
			})
		}
	}
}

// The share is what top and tail do for a request, of the CPU time that the balancer adds to a small GET.
func BenchmarkShareOfRecentFigures(b *testing.B) {
	r := start(b)
	instance := newBackend(b, func(http.ResponseWriter, *http.Request) {})
	instance.Start()
	r.publish("orders", instance.Endpoint)
	cpuOf := func(step func()) float64 {
		var before, after syscall.Rusage
		must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
		for range b.N {
			step()
		}
		must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
		return float64(after.Utime.Nano()+after.Stime.Nano()-before.Utime.Nano()-before.Stime.Nano()) / float64(b.N)
	}
	getFrom := func(addr netip.AddrPort) func() {
		conn, err := net.Dial("tcp", addr.String())
		must(b, err)
		b.Cleanup(func() { conn.Close() })
		buf := make([]byte, 1000)
		return func() {
			_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: orders.zk.local\r\n\r\n") // a failure shows in the read
			_, err := conn.Read(buf)
			must(b, err)
		}
	}
	added := cpuOf(getFrom(r.Addr())) - cpuOf(getFrom(instance.Addr))
	figures, took := r.Figures()["orders"], time.Duration(0)
	recording := cpuOf(func() {
		now := time.Now()
		took = (took + 37*time.Microsecond) % (2 * time.Millisecond)
		figures.Add(instance.Addr, now, took, false)
		figures.Add(netip.AddrPort{}, now, took, false)
		r.Feed().Wants("orders", false, took)
	})
	b.ReportMetric(added, "balancer-ns/op")
	b.ReportMetric(100*recording/added, "%recording")
}
