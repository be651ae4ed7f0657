//go:build machines

package machines

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/zksidecar/zksidecar/test/zktest"
)

// registry is an empty chroot of a ZooKeeper outside the guest.
type registry struct {
	*zktest.Observer
	// connect is the value of --zk, for the guest and its containers.
	connect string
	// relay carries their connections. Its Refuse makes an outage, which the Observer does not share.
	relay *zktest.Relay
	t     *testing.T
}

func newRegistry(t *testing.T) *registry {
	addr, chroot := zktest.Shared(t)
	relay := zktest.NewRelayAt(t, outsideIP+":0", addr)
	return &registry{Observer: zktest.Observe(t, addr+chroot), connect: relay.Addr + chroot, relay: relay, t: t}
}

// instances lists the addresses in a service's Dubbo nodes, sorted.
func (r *registry) instances(service string) (addrs []string) {
	for _, node := range r.Children("/dubbo/" + service + "/providers") {
		text, _ := url.QueryUnescape(node)
		provider, err := url.Parse(text)
		if err != nil {
			r.t.Fatal(err)
		}
		addrs = append(addrs, provider.Host)
	}
	slices.Sort(addrs)
	return addrs
}

// awaitCount waits until a service has n instances, and returns them.
func (r *registry) awaitCount(service string, n int) (addrs []string) {
	r.t.Helper()
	await(r.t, func() error {
		addrs = r.instances(service)
		if len(addrs) != n {
			return fmt.Errorf("%s has the instances %v, want %d", service, addrs, n)
		}
		return nil
	})
	return addrs
}

// awaitInstances waits until a service has exactly these instances, which must be sorted.
func (r *registry) awaitInstances(service string, want ...string) {
	r.t.Helper()
	await(r.t, func() error {
		if addrs := r.instances(service); !slices.Equal(addrs, want) {
			return fmt.Errorf("%s has the instances %v, want %v", service, addrs, want)
		}
		return nil
	})
}
