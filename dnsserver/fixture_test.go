package dnsserver

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"github.com/zksidecar/zksidecar/base/listen"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

func TestMain(m *testing.M) {
	// The command line may override these. The slow tests only wait for timeouts,
	// so they can all run at once.
	for name, value := range map[string]string{"rapid.seed": "1", "test.parallel": "64"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop")) // fuzzing starts that one
}

// timeout bounds every wait. It is reached only by a test that fails.
const timeout = 20 * time.Second

// path is one of the ways in which a query reaches the server.
type path struct {
	name    string
	network string
	loop    func(*Server, context.Context) error
}

var (
	fastPath    = path{"fast", "udp", (*Server).serveBatches}
	generalPath = path{"general", "udp", (*Server).serveDatagrams}
	tcpPath     = path{"tcp", "tcp", (*Server).serveBatches}

	udpPaths = []path{fastPath, generalPath}
	allPaths = []path{fastPath, generalPath, tcpPath}
)

// onPaths runs a test once for each path, side by side.
func onPaths(t *testing.T, paths []path, test func(*testing.T, path)) {
	t.Parallel()
	for _, p := range paths {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// fixture is a running server, and a client for it.
type fixture struct {
	*Server
	t       *testing.T
	network string
}

func newServer(opts Options, services *catalog.Catalog) *Server {
	if !opts.Listen.IsValid() {
		opts.Listen = netip.MustParseAddrPort("127.0.0.1:0")
	}
	if opts.Domains == nil {
		opts.Domains = []string{"zk.local", "zk.internal"}
	}
	return New(opts, nil, services, slog.New(slog.DiscardHandler))
}

// attach gives a server new sockets.
func attach(t *testing.T, s *Server) {
	t.Helper()
	var sockets listen.Set
	defer sockets.Close()
	attachTo(t, s, &sockets)
}

func attachTo(t *testing.T, s *Server, sockets *listen.Set) {
	t.Helper()
	port := listen.Port{Addr: s.opts.Listen, UDP: true}
	must(t, sockets.Open([]listen.Port{port}))
	tcp, tcpErr := sockets.TCP(port)
	udp, udpErr := sockets.UDP(port)
	must(t, errors.Join(tcpErr, udpErr))
	must(t, s.Attach(tcp, udp))
}

func (p path) start(t *testing.T, opts Options, services *catalog.Catalog) fixture {
	t.Helper()
	s := newServer(opts, services)
	attach(t, s)
	done := make(chan error)
	go func() { done <- s.run(t.Context(), func(ctx context.Context) error { return p.loop(s, ctx) }) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Errorf("Run: %v", err)
		}
	})
	return fixture{s, t, p.network}
}

func question(name string, qtype uint16) *dns.Msg {
	return new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype)
}

func (f fixture) dial() *dns.Conn { return dial(f.t, f.network, f.Addr()) }

func dial(t *testing.T, network string, addr netip.AddrPort) *dns.Conn {
	t.Helper()
	conn, err := dns.Dial(network, addr.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	conn.UDPSize = dns.MaxMsgSize // to see a reply that is too large, rather than cut it
	must(t, conn.SetDeadline(time.Now().Add(timeout)))
	return conn
}

func (f fixture) ask(name string, qtype uint16) *dns.Msg {
	f.t.Helper()
	response, _ := f.exchange(question(name, qtype))
	return response
}

// exchange returns the response to a request, and its size.
func (f fixture) exchange(request *dns.Msg) (*dns.Msg, int) {
	f.t.Helper()
	conn := f.dial()
	defer conn.Close()
	must(f.t, conn.WriteMsg(request))
	response, size := receive(f.t, conn)
	if response.Id != request.Id || !response.Response {
		f.t.Fatalf("this does not respond to query %d:\n%v", request.Id, response)
	}
	return response, size
}

func receive(t *testing.T, conn *dns.Conn) (*dns.Msg, int) {
	t.Helper()
	packet, err := conn.ReadMsgHeader(nil)
	must(t, err)
	return unpack(t, packet), len(packet)
}

func unpack(t testing.TB, packet []byte) *dns.Msg {
	t.Helper()
	var msg dns.Msg
	must(t, msg.Unpack(packet))
	return &msg
}

func pack(t testing.TB, msg *dns.Msg) []byte {
	t.Helper()
	packet, err := msg.Pack()
	must(t, err)
	return packet
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// data lists what the records hold, in order, without OPT.
func data(records []dns.RR) []string {
	var list []string
	for _, record := range records {
		if record.Header().Rrtype != dns.TypeOPT {
			list = append(list, strings.TrimPrefix(record.String(), record.Header().String()))
		}
	}
	return list
}

func sorted(list []string) []string { return slices.Sorted(slices.Values(list)) }

// at makes an HTTP instance of weight 100.
func at(addr string, changes ...func(*registry.Instance)) *catalog.Endpoint {
	e := &catalog.Endpoint{Addr: netip.MustParseAddrPort(addr)}
	e.Instance = registry.Instance{Host: e.Addr.Addr().String(), Port: e.Addr.Port(), Protocol: "http", Weight: 100}
	for _, change := range changes {
		change(&e.Instance)
	}
	return e
}

func weight(w int) func(*registry.Instance) { return func(in *registry.Instance) { in.Weight = w } }

// manyInstances makes n instances in a block that is set aside for tests, so that no
// network of the host changes their ranks.
func manyInstances(n int) []*catalog.Endpoint {
	endpoints := make([]*catalog.Endpoint, n)
	for i := range endpoints {
		endpoints[i] = at(fmt.Sprintf("198.19.%d.%d:8080", i/250, 1+i%250))
	}
	return endpoints
}

type services map[string][]*catalog.Endpoint

func catalogOf(services services) *catalog.Catalog {
	known := catalog.New()
	known.SetNames(nil)
	for name, endpoints := range services {
		known.Publish(name, catalog.Listing{Endpoints: endpoints})
	}
	return known
}

// Callers for tests that hand packets straight to a server, without a socket.
var (
	local        = caller{addr: netip.MustParseAddrPort("127.0.0.1:5300"), asked: loopback4}
	publicCaller = caller{addr: netip.MustParseAddrPort("203.0.113.9:5300"), asked: netip.MustParseAddr("192.0.2.1")}
)
