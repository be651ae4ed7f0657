package balancer_test

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// testTimeout is how long a test waits for something that should happen at once.
const testTimeout = 20 * time.Second

var anyPort = netip.MustParseAddrPort("127.0.0.1:0")

func TestMain(m *testing.M) {
	// Most tests wait rather than work, so more run at once than there are cores.
	if err := errors.Join(flag.Set("test.parallel", "8"), flag.Set("rapid.seed", "1")); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// rig is a running balancer, its catalog, and the means to be its client.
type rig struct {
	*balancer.Balancer
	t       testing.TB
	catalog *catalog.Catalog
	client  *http.Client
	logged  *logBuffer
	stop    func()
	opts    balancer.Options
}

func bind(u balancer.Upstream) (*net.TCPListener, error) {
	return net.ListenTCP("tcp", net.TCPAddrFromAddrPort(u.Listen))
}

// reconfigure changes the options of the running balancer.
func (r *rig) reconfigure(change func(*balancer.Options)) {
	r.t.Helper()
	change(&r.opts)
	must(r.t, r.Configure(r.opts, bind))
}

func start(t testing.TB, configure ...func(*balancer.Options)) *rig {
	t.Helper()
	// The connect timeout is long unless a test is about it: machines stall.
	opts := balancer.Options{Listen: anyPort, Domains: []string{"zk.local", "zk.internal"}, ConnectTimeout: testTimeout}
	for _, change := range configure {
		change(&opts)
	}
	r := &rig{t: t, catalog: catalog.New(), logged: new(logBuffer)}
	r.catalog.SetNames(nil)
	log := slog.New(slog.NewJSONHandler(r.logged, nil))
	if opts.AccessLog != nil {
		opts.AccessLog = log
	}
	r.Balancer = balancer.New(r.catalog, log)
	r.opts = opts
	must(t, r.Configure(opts, bind))
	r.client = &http.Client{
		Timeout: testTimeout,
		Transport: &http.Transport{
			DisableCompression:  true,
			MaxIdleConnsPerHost: 64,
		},
	}

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(func() {
		r.stop()
		r.client.CloseIdleConnections()
	})
	return r
}

func (r *rig) publish(service string, endpoints ...catalog.Endpoint) {
	r.catalog.Publish(service, catalog.Listing{Endpoints: listOf(endpoints...)})
}

func listOf(endpoints ...catalog.Endpoint) (list []*catalog.Endpoint) {
	for _, e := range endpoints {
		list = append(list, &e)
	}
	return list
}

func (r *rig) url(target string) string { return "http://" + r.Addr().String() + target }

// reply is a response that has been read to its end.
type reply struct {
	status          int
	header, trailer http.Header
	body            string
	err             error
}

func replyOf(res *http.Response, err error) reply {
	if err != nil {
		return reply{err: err}
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return reply{res.StatusCode, res.Header, res.Trailer, string(body), err}
}

func (r *rig) get(target string) reply { return replyOf(r.client.Get(r.url(target))) }

func (r *rig) post(target, body string) reply {
	return replyOf(r.client.Post(r.url(target), "text/plain", strings.NewReader(body)))
}

func (got reply) is(t *testing.T, status int, body string) {
	t.Helper()
	if got.err != nil || got.status != status || got.body != body {
		t.Fatalf("got %d %.200q (error %v), want %d %.200q", got.status, got.body, got.err, status, body)
	}
}

func (got reply) isProxyError(t *testing.T, status int, code, mentions string) {
	t.Helper()
	if gotCode := got.header.Get("X-Zksidecar-Error"); got.status != status || gotCode != code || !strings.Contains(got.body, mentions) {
		t.Fatalf("got %d %s %q (error %v), want %d %s mentioning %q", got.status, gotCode, got.body, got.err, status, code, mentions)
	}
}

// rawConn is a connection on which a test writes the bytes itself.
type rawConn struct {
	*net.TCPConn
	t  testing.TB
	in *bufio.Reader
}

func newRawConn(t testing.TB, conn net.Conn) *rawConn {
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testTimeout))
	return &rawConn{conn.(*net.TCPConn), t, bufio.NewReader(conn)}
}

func (r *rig) dial() *rawConn { return r.dialPort(r.Addr()) }

func (r *rig) dialPort(addr netip.AddrPort) *rawConn {
	r.t.Helper()
	conn, err := net.Dial("tcp", addr.String())
	must(r.t, err)
	return newRawConn(r.t, conn)
}

// send writes text, with each newline as CRLF.
func (w *rawConn) send(text string) *rawConn {
	_, _ = io.WriteString(w, strings.ReplaceAll(text, "\n", "\r\n")) // a failure shows in what is read
	return w
}

func (w *rawConn) reply() reply { return w.replyTo(http.MethodGet) }

func (w *rawConn) replyTo(method string) reply {
	return replyOf(http.ReadResponse(w.in, &http.Request{Method: method}))
}

// head reads a response's head and leaves its body.
func (w *rawConn) head() *http.Response {
	w.t.Helper()
	res, err := http.ReadResponse(w.in, nil)
	must(w.t, err)
	return res
}

func (w *rawConn) rest() (string, error) {
	rest, err := io.ReadAll(w.in)
	return string(rest), err
}

func expectRead(t *testing.T, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(from, got); string(got[:n]) != want {
		t.Fatalf("read %q (error %v), want %q", got[:n], err, want)
	}
}

// metric sums the series of zksidecar_proxy_NAME that have all the label values.
func (r *rig) metric(name string, values ...string) (sum float64) {
	r.t.Helper()
	registry := prometheus.NewPedanticRegistry()
	must(r.t, registry.Register(r.Balancer))
	families, err := registry.Gather()
	must(r.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			matched := 0
			for _, label := range m.GetLabel() {
				if slices.Contains(values, label.GetValue()) {
					matched++
				}
			}
			if family.GetName() == "zksidecar_proxy_"+name && matched == len(values) {
				sum += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
		}
	}
	return sum
}

func (r *rig) awaitMetric(want float64, name string, values ...string) {
	r.t.Helper()
	zktest.Eventually(r.t, fmt.Sprint(name, values, " is ", want), func() bool { return r.metric(name, values...) == want })
}

func (r *rig) traffic(e catalog.Endpoint) balancer.Traffic {
	for _, traffic := range r.Traffic() {
		if traffic.Addr == e.Addr {
			return traffic
		}
	}
	return balancer.Traffic{}
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(testTimeout):
		t.Fatalf("never happened: %s", what)
		panic("unreachable")
	}
}
