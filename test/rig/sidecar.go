package rig

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// Fast holds the flags that scale a sidecar's checks and drain delay down.
var Fast = []string{"--check-interval=100ms", "--drain-delay=300ms"}

// Client makes plain requests, whatever proxy variables are set.
var Client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: time.Minute}

// Sidecar is a `zksidecar run`. Its ports and state stay the same across restarts.
type Sidecar struct {
	*Process
	DNS, Proxy, Admin, StateDir string
}

// NewSidecar prepares a sidecar on free ports. What it sets itself goes in the
// environment, so the given flags override it.
func NewSidecar(t testing.TB, zk string, flags ...string) *Sidecar {
	t.Helper()
	s := &Sidecar{DNS: zktest.Addr(t), Proxy: zktest.Addr(t), Admin: zktest.Addr(t), StateDir: t.TempDir()}
	s.Process = NewProcess(t, append([]string{Binary(t), "run"}, flags...)...)
	s.Env = slices.Concat(safeDefaults, []string{
		"ZKSIDECAR_ZK=" + zk, "ZKSIDECAR_STATE_DIR=" + s.StateDir,
		"ZKSIDECAR_DNS=" + s.DNS, "ZKSIDECAR_PROXY=" + s.Proxy, "ZKSIDECAR_ADMIN=" + s.Admin,
	})
	return s
}

// StartSidecar is NewSidecar and Start.
func StartSidecar(t testing.TB, zk string, flags ...string) *Sidecar {
	t.Helper()
	s := NewSidecar(t, zk, flags...)
	s.Start()
	return s
}

// Start starts the sidecar and waits until its listeners are up.
func (s *Sidecar) Start() {
	s.t.Helper()
	s.Process.Start()
	zktest.Eventually(s.t, "the sidecar listens", func() bool {
		if !s.Running() {
			s.t.Fatalf("the sidecar exited with status %d", s.Wait())
		}
		return s.api().Do(s.t.Context(), http.MethodGet, "/healthz", nil) == nil
	})
}

func (s *Sidecar) api() api.Client { return api.Client{Addr: netip.MustParseAddrPort(s.Admin)} }

// Command runs a command such as "drain" against this sidecar.
func (s *Sidecar) Command(args ...string) Result {
	s.t.Helper()
	return Run(s.t, append(args, "--admin", s.Admin)...)
}

// Status fetches /v1/status.
func (s *Sidecar) Status() api.Status {
	s.t.Helper()
	status, err := api.Fetch[api.Status](s.t.Context(), s.api(), http.MethodGet, "/v1/status")
	if err != nil {
		s.t.Fatal(err)
	}
	return status
}

// AwaitPhase waits until every host service is in a phase.
func (s *Sidecar) AwaitPhase(phase api.Phase) {
	s.t.Helper()
	zktest.Eventually(s.t, "the service is "+string(phase), func() bool {
		services := s.Status().Services
		return len(services) > 0 && !slices.ContainsFunc(services, func(h api.HostService) bool { return h.Phase != phase })
	})
}

// Service fetches /v1/services/NAME.
func (s *Sidecar) Service(name string) (api.Service, error) {
	return api.Fetch[api.Service](s.t.Context(), s.api(), http.MethodGet, "/v1/services/"+name)
}

// Instances lists the addresses that a name stands for, sorted as text. A name
// that cannot be answered has none.
func (s *Sidecar) Instances(name string) (addrs []string) {
	service, _ := s.Service(name)
	for _, in := range service.Instances {
		addrs = append(addrs, in.AddrPort().String())
	}
	slices.Sort(addrs)
	return addrs
}

// AwaitInstances waits until a name stands for exactly these addresses.
func (s *Sidecar) AwaitInstances(name string, addrs ...string) {
	s.t.Helper()
	want := slices.Sorted(slices.Values(addrs))
	zktest.Eventually(s.t, fmt.Sprintf("%s is %v", name, want), func() bool { return slices.Equal(s.Instances(name), want) })
}

// Query asks the sidecar's DNS over "udp" or "tcp".
func (s *Sidecar) Query(network, name string, qtype uint16) (*dns.Msg, error) {
	reply, _, err := (&dns.Client{Net: network, Timeout: 10 * time.Second}).Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype), s.DNS)
	return reply, err
}

// Ask is Query, and fails the test if there is no reply.
func (s *Sidecar) Ask(network, name string, qtype uint16) *dns.Msg {
	s.t.Helper()
	reply, err := s.Query(network, name, qtype)
	if err != nil {
		s.t.Fatal(err)
	}
	return reply
}

// Get requests a path, such as "/orders/items", through the balancer.
func (s *Sidecar) Get(path string) (status int, body string) {
	s.t.Helper()
	return Fetch(s.t, http.MethodGet, "http://"+s.Proxy+path)
}

// Fetch makes a request without a body, and fails the test if there is no reply.
func Fetch(t testing.TB, method, url string) (status int, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	resp, err := Client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(data)
}
