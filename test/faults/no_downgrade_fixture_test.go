//go:build faults

package faults

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// tlsFleet is instances of orders with and without TLS, at default settings.
type tlsFleet struct {
	*markedFleet
	zk, authority string
}

// webInstance answers with its address, and counts the requests that are not checks.
type webInstance struct {
	*host
	addr     string
	sick     atomic.Bool
	requests atomic.Int64
}

func newTLSFleet(t *testing.T) *tlsFleet {
	t.Parallel()
	f := &tlsFleet{markedFleet: &markedFleet{t: t}}
	f.server, f.chroot = zktest.Shared(t)
	f.zk = f.server + f.chroot
	sample := httptest.NewTLSServer(nil) // all such servers have one certificate
	defer sample.Close()
	f.authority = rig.TempFile(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: sample.Certificate().Raw})))
	return f
}

func (f *tlsFleet) newCaller(flags ...string) *host {
	return f.newHost(append(flags, "--upstream-ca", f.authority)...)
}

// serve starts an instance that has no sidecar.
func (f *tlsFleet) serve(protocol string) *webInstance {
	in := &webInstance{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/health" {
			in.requests.Add(1)
		} else if in.sick.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, in.addr)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	in.addr = server.Listener.Addr().String()
	if protocol == "https" {
		server.StartTLS()
	} else {
		server.Start()
	}
	f.t.Cleanup(server.Close)
	return in
}

// join starts an instance with a sidecar, and waits until it is registered.
func (f *tlsFleet) join(protocol string, flags ...string) *webInstance {
	in := f.serve(protocol)
	ip, port, _ := net.SplitHostPort(in.addr)
	in.host = f.newHost(append(flags, "--service=orders", "--advertise", ip, "--port", port, "--protocol", protocol, "--check=/health", "--drain-delay=100ms")...)
	in.AwaitPhase("registered")
	return in
}

func (f *tlsFleet) restart(in *webInstance) {
	in.Stop()
	in.Start()
	in.AwaitPhase("registered")
}

func (f *tlsFleet) run(args ...string) string {
	f.t.Helper()
	result := rig.Run(f.t, append(args, "--zk", f.zk)...)
	if result.Status != 0 {
		f.t.Fatalf("%v: %+v", args, result)
	}
	return result.Stdout
}

func webAddrs(instances []*webInstance) (addrs []string) {
	for _, in := range instances {
		addrs = append(addrs, in.addr)
	}
	return addrs
}

// request gives a request that one of the instances must answer.
func request(caller *host, by ...*webInstance) func() error {
	return func() error {
		resp, err := rig.Client.Get("http://" + caller.Proxy + "/orders/")
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		if err == nil && !slices.Contains(webAddrs(by), string(answer)) {
			return fmt.Errorf("got %s: %s", resp.Status, answer)
		}
		return err
	}
}

// expectSpread checks that these instances, and no others, each get a fair part of the requests.
func (f *tlsFleet) expectSpread(caller *host, over ...*webInstance) {
	f.t.Helper()
	caller.AwaitInstances("orders", webAddrs(over)...)
	answers := map[string]int{}
	for range 60 * len(over) {
		_, answer := caller.Get("/orders/")
		answers[answer]++
	}
	if len(answers) != len(over) || slices.ContainsFunc(over, func(in *webInstance) bool { return answers[in.addr] < 20 }) {
		f.t.Errorf("want answers from %v, got %v", webAddrs(over), answers)
	}
}

// awaitRefused waits until the caller's status says why the instance gets nothing, and checks that
// the listing of the fleet agrees.
func (f *tlsFleet) awaitRefused(caller *host, plain *webInstance) {
	f.t.Helper()
	says := func(text string) bool {
		return slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool {
			return strings.Contains(line, plain.addr) && strings.Contains(line, "has no TLS")
		})
	}
	zktest.Eventually(f.t, "status says that "+plain.addr+" has no TLS", func() bool {
		caller.Get("/orders/")
		return plain.requests.Load() > 0 || says(caller.Command("status").Stdout)
	})
	if n := plain.requests.Load(); n > 0 {
		f.t.Fatalf("%d requests went in clear text", n)
	}
	if listing := f.run("instances", "orders", "--all"); !says(listing) {
		f.t.Errorf("instances --all disagrees with the caller:\n%s", listing)
	}
}

func (f *tlsFleet) awaitHistory(use string) {
	f.t.Helper()
	zktest.Eventually(f.t, "the history is "+use, func() bool {
		return strings.Contains(rig.Run(f.t, "node", "get", "/zksidecar/tls/v1/orders", "--zk", f.zk).Stdout, `"`+use+`"`)
	})
}
