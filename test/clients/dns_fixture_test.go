//go:build clients

package clients

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// directory is a ZooKeeper in which a test lists instances itself, so that they
// can be many, and at any address.
type directory struct {
	*zktest.Observer
	connect string
}

func newDirectory(t *testing.T) directory {
	addr, chroot := zktest.Shared(t)
	return directory{zktest.Observe(t, addr+chroot), addr + chroot}
}

// list registers instances of one weight, and returns what removes them again.
func (d directory) list(service string, weight int, addrs ...string) (unlist func()) {
	providers := "/dubbo/" + service + "/providers"
	node := func(addr string) string {
		return providers + "/" + url.QueryEscape(fmt.Sprintf("http://%s/%s?weight=%d", addr, service, weight))
	}
	d.Put(providers, "")
	for _, addr := range addrs {
		d.Put(node(addr), "")
	}
	return func() {
		for _, addr := range addrs {
			d.Remove(node(addr))
		}
	}
}

// numbered formats each of the numbers from first to last.
func numbered(format string, first, last int) []string {
	var list []string
	for n := first; n <= last; n++ {
		list = append(list, fmt.Sprintf(format, n))
	}
	return list
}

// serveOnEveryAddress stands for all instances on a port of the test's own host.
// It answers with the address that was called.
func serveOnEveryAddress(t *testing.T, port int) {
	listener, err := net.Listen("tcp", fmt.Sprint(":", port))
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.Server{Listener: listener, Config: &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.Context().Value(http.LocalAddrContextKey))
		}),
	}}
	server.Start()
	t.Cleanup(server.Close)
}

// startOutsideDNS is the upstream name server, on 127.0.0.2:53, where only the
// given names exist.
func startOutsideDNS(t *testing.T, hosts map[string]string) {
	conn, err := net.ListenPacket("udp", "127.0.0.2:53")
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
			q, response := request.Question[0], new(dns.Msg).SetReply(request)
			response.RecursionAvailable = true
			if addr, ok := hosts[strings.TrimSuffix(q.Name, ".")]; !ok {
				response.Rcode = dns.RcodeNameError
			} else if q.Qtype == dns.TypeA {
				record, _ := dns.NewRR(q.Name + " A " + addr)
				response.Answer = []dns.RR{record}
			}
			_ = w.WriteMsg(response)
		}))
	}()
	t.Cleanup(func() {
		conn.Close()
		<-done
	})
}

// spread counts how often each value was seen.
type spread map[string]int

func spreadOf(values []string) spread {
	counts := spread{}
	for _, value := range values {
		counts[value]++
	}
	return counts
}

func (s spread) share(values ...string) float64 {
	some, all := 0, 0
	for _, value := range values {
		some += s[value]
	}
	for _, n := range s {
		all += n
	}
	return float64(some) / float64(all)
}

// wantEach checks that each value has a share between low and high.
func (s spread) wantEach(t *testing.T, low, high float64, values ...string) {
	t.Helper()
	t.Log(s)
	for _, value := range values {
		if share := s.share(value); share < low || share > high {
			t.Errorf("%s has a share of %.2f, want %.2f to %.2f", value, share, low, high)
		}
	}
}

// answerers makes requests, and counts who answers. A failure counts under its cause.
func answerers(url string, requests int) spread {
	counts := spread{}
	for range requests {
		response, err := rig.Client.Get(url)
		if err != nil {
			counts[err.Error()]++
			continue
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			body = []byte(response.Status)
		}
		counts[string(body)]++
	}
	return counts
}

// awaitAnswerers waits until requests reach exactly the given instances.
func awaitAnswerers(t *testing.T, url string, instances ...string) {
	t.Helper()
	var seen spread
	defer func() {
		if t.Failed() {
			t.Log("last seen:", seen)
		}
	}()
	zktest.Eventually(t, fmt.Sprint(url, " reaches ", len(instances), " instances"), func() bool {
		seen = answerers(url, 4*len(instances)+10)
		return len(seen) == len(instances) && seen.share(instances...) == 1
	})
}
