//go:build interop

package interop

import (
	"maps"
	"net"
	"slices"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestJavaInstancesZoneCounts(t *testing.T) {
	t.Parallel()
	f, storefront := newFleet(t, "dubbo3"), zktest.Addr(t)
	_, port, _ := net.SplitHostPort(storefront)
	spring := startJava(t, "spring", "Storefront", "--server.port="+port, "--spring.cloud.zookeeper.connect-string="+f.zk,
		"--spring.cloud.zookeeper.discovery.instance-host=127.0.0.1", "--spring.cloud.zookeeper.discovery.metadata.zone=dc-a",
		"--spring.cloud.zookeeper.discovery.metadata.db-password=s3cret")
	java := f.provider("java", byInterface, "provider.parameters.zone=dc-a", "provider.token=s3cret")
	far := rig.StartService(t, "127.0.0.11")
	farFlags := append([]string{"--zone=dc-b"}, rig.Fast...)
	rig.StartSidecar(t, f.zk, far.Flags("storefront", farFlags...)...)
	rig.StartSidecar(t, f.zk, far.Flags(greeter, append(farFlags, "--protocol=tri")...)...)
	caller := rig.StartSidecar(t, f.zk, "--zone=dc-a")
	awaitReady(spring, java.javaPeer)
	caller.AwaitInstances("storefront", storefront, far.Addr)
	caller.AwaitInstances(greeter, java.addr(), far.Addr)

	for range 30 {
		if _, body := caller.Get("/storefront/"); body != "storefront" {
			t.Fatalf("%q answered in place of Spring", body)
		}
		if got := caller.Ask("udp", greeter+".zk.local", dns.TypeA).Answer[0].(*dns.A).A.String(); got != hostIP {
			t.Fatalf("DNS gives %s in place of Dubbo", got)
		}
	}
	for _, name := range []string{"storefront", greeter} {
		service, err := caller.Service("dc-a." + name)
		must(t, err)
		if meta := service.Instances[0].Meta; meta[registry.ZoneParam] != "dc-a" || slices.Contains(slices.Collect(maps.Values(meta)), "s3cret") {
			t.Errorf("%s has the metadata %v", name, meta)
		} else {
			t.Log(meta)
		}
	}
}
