//go:build interop

package interop

import (
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestSpringCloudAndASidecarCallEachOtherByName(t *testing.T) {
	t.Parallel()
	zk, storefront := zktest.Start(t, zooKeeper39(t)).ConnectString(), zktest.Addr(t)
	_, port, _ := net.SplitHostPort(storefront)
	// By default Spring registers a host name, so it does here too.
	spring := startJava(t, "spring", "Storefront", "--server.port="+port, "--spring.cloud.zookeeper.connect-string="+zk,
		"--spring.cloud.zookeeper.discovery.instance-host=localhost")
	orders := rig.StartService(t, "127.0.0.11")
	sidecar := rig.StartSidecar(t, zk, orders.Flags("orders", append([]string{"--format=curator", "--weight=50", "--tag=canary"}, rig.Fast...)...)...)
	awaitReady(spring)

	springGets := func(path string) func() string {
		return func() string {
			_, body := rig.Fetch(t, http.MethodGet, "http://"+storefront+path)
			return body
		}
	}
	eventuallyEqual(t, "what Spring gets from orders", orders.Addr, springGets("/call/orders"))
	orders.SetHealthy(false)
	eventuallyEqual(t, "Spring's instances of orders", "[]", springGets("/instances/orders"))
	orders.SetHealthy(true)
	eventuallyEqual(t, "Spring's instances of orders", `["http://`+orders.Addr+`"]`, springGets("/instances/orders"))

	// Spring's load balancer pastes an address into a URI, so IPv6 needs its brackets.
	stock := rig.StartService(t, "::1")
	rig.StartSidecar(t, zk, stock.Flags("stock", append([]string{"--format=both"}, rig.Fast...)...)...)
	eventuallyEqual(t, "what Spring gets from stock", stock.Addr, springGets("/call/stock"))

	throughBalancer := func() string {
		if status, body := sidecar.Get("/storefront/"); status != http.StatusServiceUnavailable {
			return body
		}
		return "nothing"
	}
	setStatus := func(status string) {
		reply, err := rig.Client.Post("http://"+storefront+"/actuator/serviceregistry", "application/json", strings.NewReader(`{"status":"`+status+`"}`))
		must(t, err)
		reply.Body.Close()
	}
	eventuallyEqual(t, "what orders gets from Spring", "storefront", throughBalancer)
	if got := lookUp(t, sidecar, "storefront.zk.local", dns.TypeA); !slices.Equal(got, []string{"127.0.0.1"}) {
		t.Errorf("storefront has the addresses %q", got)
	}
	setStatus("OUT_OF_SERVICE")
	eventuallyEqual(t, "what orders gets from a drained Spring", "nothing", throughBalancer)
	if got := lookUp(t, sidecar, "storefront.zk.local", dns.TypeA); got != nil {
		t.Errorf("a drained storefront has the addresses %q", got)
	}
	setStatus("UP")
	eventuallyEqual(t, "what orders gets from Spring again", "storefront", throughBalancer)
}

func TestCuratorAndSidecarsShareOneService(t *testing.T) {
	t.Parallel()
	zk := zktest.Start(t, zktest.Options{}).ConnectString()
	curator := startJava(t, "curator", "Directory", zk)
	both, dubboOnly, tls := rig.StartService(t, "127.0.0.11"), rig.StartService(t, "127.0.0.12"), rig.StartService(t, "127.0.0.13")
	host, port, _ := net.SplitHostPort(tls.Addr)
	var sidecar *rig.Sidecar
	for _, flags := range [][]string{
		both.Flags("billing", "--format=both"),
		dubboOnly.Flags("billing"),
		{"--service=billing", "--advertise", host, "--port", port, "--check=tcp", "--format=curator", "--protocol=https"},
	} {
		sidecar = rig.StartSidecar(t, zk, append(flags, rig.Fast...)...)
		sidecar.AwaitPhase(api.Registered)
	}
	awaitReady(curator)

	if got, want := curator.ask("list billing"), "[http://"+both.Addr+", https://"+tls.Addr+"]"; got != want {
		t.Errorf("Curator lists %s, want %s", got, want)
	}
	curator.ask("register billing 127.0.0.14 8080 true")
	sidecar.AwaitInstances("billing", both.Addr, dubboOnly.Addr, tls.Addr, "127.0.0.14:8080")
	curator.ask("register billing 127.0.0.14 8080 false")
	sidecar.AwaitInstances("billing", both.Addr, dubboOnly.Addr, tls.Addr)
}
