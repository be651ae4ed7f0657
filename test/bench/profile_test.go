//go:build bench

package bench

import (
	"flag"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"runtime/pprof"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/zktest"
)

var profilePath = flag.String("profile", "", "where TestProfile writes the profile that guides the compiler")

// TestProfile is `make profile`. The balancer runs in this process, and the load in others.
func TestProfile(t *testing.T) {
	if *profilePath == "" {
		t.Skip("it needs -profile")
	}
	instances, services := startHTTPInstances(t), catalog.New()
	services.SetNames(nil)
	services.Publish("orders", listing(instances.http1))
	proxy := zktest.Addr(t)
	b := balancer.New(services, slog.New(slog.NewTextHandler(t.Output(), nil)))
	opts := balancer.Options{Listen: netip.MustParseAddrPort(proxy), Domains: []string{"zk.local"}}
	err := b.Configure(opts, func(u balancer.Upstream) (*net.TCPListener, error) {
		return net.ListenTCP("tcp", net.TCPAddrFromAddrPort(u.Listen))
	})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { b.Run(t.Context()) })
	t.Cleanup(running.Wait)
	awaitAnswer(t, "the balancer", proxy)

	file, err := os.Create(*profilePath)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		t.Fatal(err)
	}
	defer pprof.StopCPUProfile()
	smallGET.wrk(t, proxy, 32, time.Minute)
	smallPOST.wrk(t, proxy, 32, time.Minute)
}

func listing(addrs []string) (l catalog.Listing) {
	for _, text := range addrs {
		addr := netip.MustParseAddrPort(text)
		in := registry.Instance{Host: addr.Addr().String(), Port: addr.Port(), Protocol: registry.HTTP, Weight: registry.DefaultWeight}
		l.Endpoints = append(l.Endpoints, catalog.Endpoint{Instance: in, Addr: addr})
	}
	return l
}
